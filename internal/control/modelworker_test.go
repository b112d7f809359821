package control_test

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// machine is what outlasts a worker's process.
type machine struct {
	*cluster
	name       string
	identity   mtls.Identity
	keys       signing.KeySet
	lease      time.Time
	executions map[string]*execution
	retired    map[string]int64
	worker     *worker
	preferred  int
}

// worker follows the protocol of package worker. Its methods are called with the cluster's lock, except those that answer calls.
type worker struct {
	*machine
	life      context.Context
	kill      context.CancelFunc
	transport *http.Transport
	control   pb.ControlServiceClient
	// session is zero while it registers.
	session, renewals int64
}

func (c *cluster) join(i int) {
	ctx, plane, name := c.t.Context(), c.replicas[0], fmt.Sprint("worker", i)
	public, private, keyErr := ed25519.GenerateKey(nil)
	encoded, encodeErr := x509.MarshalPKIXPublicKey(public)
	text, _, tokenErr := plane.NewJoinToken(ctx, c.admin)
	token, parseErr := mtls.ParseJoinToken(text)
	joined, joinErr := plane.Intake.Join(ctx, &pb.JoinRequest{Secret: token.Secret, Name: name, PublicKey: encoded})
	keys, keysErr := guard.DecodeKeys(plane.Keyring.Keys().GrantKeys)
	c.must(errors.Join(keyErr, encodeErr, tokenErr, parseErr, joinErr, keysErr))
	certificate := &tls.Certificate{Certificate: joined.GetCertificates(), PrivateKey: private}
	m := &machine{
		cluster: c, name: name, keys: keys, executions: map[string]*execution{}, retired: map[string]int64{}, preferred: i,
		identity: mtls.Identity{Certificate: func() *tls.Certificate { return certificate }, Roots: plane.Identity.Roots},
	}
	defer c.lock()()
	c.machines = append(c.machines, m)
	m.startWorker()
}

func (m *machine) leased() bool { return time.Now().Before(m.lease) }

func (m *machine) startWorker() {
	w := &worker{machine: m}
	w.life, w.kill = context.WithCancel(context.Background())
	w.transport = m.identity.Transport(mtls.ControlName, nil, func(ctx context.Context, network, _ string) (net.Conn, error) {
		var address string
		m.locked(func() { address = replicaName(m.preferred % len(m.replicas)) })
		return m.dialer(w.life, m.name)(ctx, network, address)
	})
	w.control, m.worker = pb.NewControlServiceClient(&http.Client{Transport: w.transport}, mtls.ControlURL), w
	mux := http.NewServeMux()
	_, own := pb.NewWorkerServiceHandler(w, guard.Uncompressed)
	_, steps := pb.NewStepServiceHandler(host{worker: w}, guard.Uncompressed)
	_, commands := pb.NewCommandServiceHandler(host{worker: w}, guard.Uncompressed)
	guard.Protect(mux, w, guard.WorkerService, own)
	guard.Protect(mux, w, guard.StepService, w.toHost(steps))
	guard.Protect(mux, w, guard.CommandService, w.toHost(commands))
	m.listenLocked(w.life, m.name, m.identity.WorkerServer(), mux)
	go m.locked(w.keepLease)
	for _, e := range m.executions {
		go m.locked(func() { w.tend(e) })
	}
}

// crashWorker leaves hosts running, but for those that were being launched.
func (m *machine) crashWorker() {
	m.worker.kill()
	for _, e := range m.executions {
		if e.busy = false; !e.started {
			e.started = true
			e.stop(&pb.Ending{Reason: "its worker stopped while it was starting", Inert: true})
		}
	}
}

// reboot loses the hosts and, if it wipes, every trace of them.
func (m *machine) reboot(wipe bool) {
	m.crashWorker()
	for _, e := range m.executions {
		e.running, e.ending = false, &pb.Ending{Reason: "its machine restarted", Gap: true}
	}
	if m.lease = (time.Time{}); wipe {
		clear(m.executions)
		clear(m.retired)
	}
}

func (w *worker) sleep(duration time.Duration) { w.unlocked(func() { time.Sleep(duration) }) }

// work takes about as long as starting or saving a guest.
func (w *worker) work() { w.sleep(time.Duration(50+w.dice.IntN(600)) * time.Millisecond) }

// call has no answer for a process that has crashed meanwhile.
func call[Request, Answer any](w *worker, patience time.Duration, procedure func(context.Context, Request) (Answer, error), request Request) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(w.life, patience)
	defer cancel()
	w.unlocked(func() { answer, err = procedure(ctx, request) })
	return answer, cmp.Or(w.life.Err(), err)
}

func (w *worker) keepLease() {
	for w.life.Err() == nil {
		var err error
		if w.session == 0 {
			err = w.register()
		}
		if err == nil {
			err = w.renew()
		}
		if err == nil {
			w.sleep(w.timing.Lease / 4)
			continue
		}
		w.preferred++
		w.transport.CloseIdleConnections()
		w.sleep(300 * time.Millisecond)
	}
}

func (m *machine) description() *pb.RegisterRequest {
	return &pb.RegisterRequest{Address: m.name, Substrate: "model", Machine: "model", Runtime: "model", Slots: 8, MemoryMb: 1 << 16}
}

func (w *worker) register() error {
	request, found := w.description(), slices.Collect(maps.Values(w.executions))
	for _, e := range found {
		if request.Executions = append(request.Executions, e.name()); !e.started {
			e.stop(&pb.Ending{Reason: "its worker lost touch with the control plane", Inert: true})
		}
	}
	answer, err := call(w, 10*time.Second, w.control.Register, request)
	if err != nil {
		return err
	}
	for _, e := range found {
		at := slices.IndexFunc(answer.GetWanted(), func(kept *pb.Wanted) bool {
			return lifecycle.Names(kept.GetExecution(), e.sandbox())
		})
		if at < 0 && e.running {
			w.seen["an unwanted execution was stopped"]++
			e.stop(&pb.Ending{Reason: "it was no longer wanted"})
		}
		for step := range e.steps {
			if at >= 0 && step != "" && e.holds(step) && !slices.Contains(answer.GetWanted()[at].GetSteps(), step) {
				w.seen["a step was closed on registering"]++
				e.closed[step] = true
			}
		}
	}
	w.session = answer.GetSession()
	return nil
}

func (w *worker) renew() error {
	w.renewals++
	asked := time.Now()
	answer, err := call(w, w.timing.Lease/3, w.control.Renew, &pb.RenewRequest{
		Session: w.session, Number: w.renewals, HoldsMs: max(time.Until(w.lease).Milliseconds()+1, 0),
	})
	if connect.CodeOf(err) == connect.CodeAborted {
		w.session = 0
	} else if err == nil {
		w.lease = asked.Add(time.Duration(answer.GetLeaseMs()) * time.Millisecond)
	}
	return err
}

// tend reports an execution's end, and then forgets all but its generation.
func (w *worker) tend(e *execution) {
	for w.until(w.life, func() bool { return e.started && !e.running }) == nil {
		if _, err := call(w, time.Hour, w.control.Report, &pb.ReportRequest{Execution: e.name(), Ending: e.ending}); err == nil {
			delete(w.executions, e.route.Sandbox)
			w.bury(e.route)
			e.finished = true
			return
		}
		w.sleep(500 * time.Millisecond)
	}
}

func (w *worker) bury(route identity.Route) {
	w.retired[route.Sandbox] = max(w.retired[route.Sandbox], route.Generation)
}

func (w *worker) Keys() signing.KeySet { return w.keys }

func (w *worker) Admit(r *http.Request, granted grant.Grant) (err error) {
	defer w.lock()()
	route, path := granted.Route, r.URL.Path
	e, retired := w.executions[route.Sandbox], w.retired[route.Sandbox]
	start, stop := path == pb.WorkerServiceStartProcedure, path == pb.WorkerServiceStopProcedure
	switch {
	case e != nil && (start || stop || path == pb.WorkerServiceActivateProcedure) && route.Continues(e.route):
	case e != nil && (e.ending == nil || route.Generation <= e.route.Generation):
		err = e.route.Admit(route)
	case route.Worker == w.name && (stop || (start && route.Generation > retired)):
	case e != nil || retired > 0:
		err = identity.ErrRefreshRoute
	default:
		err = identity.ErrDeny
	}
	if errors.Is(err, identity.ErrRefreshRoute) {
		w.seen["a stale route was refused"]++
	}
	return err
}

func (w *worker) granted(ctx context.Context) *execution {
	route := guard.Grant(ctx).Route
	if e := w.executions[route.Sandbox]; e != nil && e.route.Epoch() == route.Epoch() {
		return e
	}
	return nil
}

func (w *worker) awaitSession(ctx context.Context) error {
	return w.until(ctx, func() bool { return w.session != 0 })
}

var (
	errEnded = connect.NewError(connect.CodeUnavailable, errors.New("the execution has ended"))
	errLate  = connect.NewError(connect.CodeAborted, errors.New("something later has arrived first"))
)

func (w *worker) Start(ctx context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	defer w.lock()()
	route := guard.Grant(ctx).Route
	for w.awaitSession(ctx) == nil {
		switch e := w.executions[route.Sandbox]; {
		case e != nil && e.route.Generation == route.Generation:
			return &pb.StartResponse{}, w.reactivate(ctx, request.GetActivation())
		case e != nil && e.route.Generation < route.Generation:
			_ = w.until(ctx, func() bool { return e.finished }) // the loop sees ctx end
		case e != nil || w.retired[route.Sandbox] >= route.Generation || request.GetSession() != w.session:
			return nil, errLate
		default:
			e = &execution{route: route, steps: map[string]grant.Terms{}, closed: map[string]bool{}}
			w.executions[route.Sandbox] = e
			go w.locked(func() { w.launch(e, request); w.tend(e) })
			if err := w.until(ctx, func() bool { return e.started }); err != nil || !e.running {
				return nil, errEnded
			}
			return &pb.StartResponse{}, nil
		}
	}
	return nil, ctx.Err()
}

// idle returns the execution that a call is for, once it is neither being launched nor saved.
func (w *worker) idle(ctx context.Context) (*execution, error) {
	if err := w.awaitSession(ctx); err != nil {
		return nil, err
	}
	e := w.granted(ctx)
	if e == nil || w.until(ctx, func() bool { return e.started && !e.busy }) != nil || !e.running {
		return nil, errEnded
	}
	return e, nil
}

func (w *worker) Activate(ctx context.Context, activation *pb.Activation) (*pb.StartResponse, error) {
	defer w.lock()()
	w.work()
	return &pb.StartResponse{}, w.reactivate(ctx, activation)
}

func (w *worker) reactivate(ctx context.Context, activation *pb.Activation) error {
	e, err := w.idle(ctx)
	if err != nil {
		return err
	}
	route := guard.Grant(ctx).Route
	if !route.Continues(e.route) || activation.GetTurn() < max(e.heldTurn, e.activatedTurn) {
		return errLate
	}
	if e.held {
		w.seen["a held execution served again"]++
	}
	e.route, e.held = route, false
	w.activate(e, activation)
	return nil
}

func (w *worker) Stop(ctx context.Context, _ *pb.StopRequest) (*pb.StopResponse, error) {
	defer w.lock()()
	e := w.granted(ctx)
	if e == nil {
		w.bury(guard.Grant(ctx).Route)
		return &pb.StopResponse{}, nil
	}
	e.stop(&pb.Ending{Reason: "it was stopped", Inert: !e.started})
	w.sleep(100 * time.Millisecond)
	return &pb.StopResponse{}, w.until(ctx, func() bool { return e.finished })
}

func (w *worker) Flush(context.Context, *pb.FlushRequest) (*pb.FlushResponse, error) {
	return &pb.FlushResponse{}, nil
}

// toHost is the worker's relay and the host's door. Only a step's close needs no session, lease or open door.
func (w *worker) toHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		defer w.lock()()
		ctx, closing := r.Context(), r.URL.Path == pb.StepServiceCloseProcedure
		if !closing && w.until(ctx, func() bool { return w.session != 0 && w.leased() }) != nil {
			return
		}
		e := w.granted(ctx)
		if e == nil || !e.running || (e.held && !closing) || e.route != guard.Grant(ctx).Route {
			guard.Refuse(response, identity.ErrRefreshRoute)
			return
		}
		w.unlocked(func() { next.ServeHTTP(response, r) })
	})
}
