package control_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// execution is a host with its guest, as package bridge has them.
type execution struct {
	route identity.Route
	// started is set once its launch is over, and busy while it is being saved.
	started, running, busy, held, finished bool
	ending                                 *pb.Ending
	activatedTurn, heldTurn                int64
	saved                                  *pb.Manifest
	// steps has standing under the empty ID.
	steps  map[string]grant.Terms
	closed map[string]bool
	memory memory
}

// memory is what a snapshot holds.
type memory struct {
	// Ran has the commands that the guest knows, and Used what each step has used of its allowance.
	Ran  map[string]bool
	Used map[string]int
}

func (e *execution) name() *pb.Execution {
	return &pb.Execution{Sandbox: e.route.Sandbox, Generation: e.route.Generation}
}

func (e *execution) sandbox() store.Sandbox { return store.Sandbox{Route: e.route} }

func (e *execution) stop(ending *pb.Ending) { e.running, e.ending = false, cmp.Or(e.ending, ending) }

func (e *execution) holds(step string) bool {
	return !e.closed[step] && time.Now().Before(e.steps[step].Deadline)
}

func (w *worker) launch(e *execution, request *pb.StartRequest) {
	e.memory = memory{map[string]bool{}, map[string]int{}}
	var err error
	if w.work(); request.GetSnapshot() != nil {
		err = w.restore(request.GetSnapshot(), &e.memory)
	}
	if w.life.Err() != nil {
		return
	}
	if e.started = true; err != nil || e.ending != nil {
		e.stop(&pb.Ending{Reason: fmt.Sprint(err), Inert: true, Damaged: errors.Is(err, errDamaged)})
		return
	}
	e.running = true
	w.activate(e, request.GetActivation())
	for step := range request.GetActivation().GetSteps() {
		w.seen["a step was granted again"]++
		if e.memory.Used[step] != w.used[step] {
			w.broken("%s has step %s with %d used, after it used %d", e.route, step, e.memory.Used[step], w.used[step])
		}
	}
}

func (w *worker) activate(e *execution, activation *pb.Activation) {
	e.activatedTurn = activation.GetTurn()
	// A step that cannot be opened says so at its next use.
	_ = w.open(e, "", activation.GetStanding())
	for step, holding := range activation.GetSteps() {
		_ = w.open(e, step, holding)
	}
}

var errStepEnded = connect.NewError(connect.CodeFailedPrecondition, errors.New("the step is not open"))

func (w *worker) open(e *execution, step string, holding *pb.Holding) error {
	held, err := grant.Verify(w.keys, holding.GetGrant(), grant.Holding, time.Now())
	if err != nil || held.Route != e.route || held.Step != step {
		w.broken("%s was given step %q with a grant for %q at %s: %v", e.route, step, held.Step, held.Route, err)
		return errStepEnded
	}
	old, known := e.steps[step]
	if e.closed[step] || (known && !e.holds(step)) {
		return errStepEnded
	}
	if !known || held.Terms.Revision > old.Revision {
		e.steps[step] = *held.Terms
	}
	return nil
}

func (w *worker) Save(ctx context.Context, request *pb.SaveRequest) (*pb.Manifest, error) {
	defer w.lock()()
	e, err := w.idle(ctx)
	switch {
	case err != nil:
		return nil, err
	case e.saved.GetSnapshot() == request.GetSnapshot():
		return e.saved, nil
	case request.GetHold() && (request.GetTurn() <= e.activatedTurn || request.GetTurn() < e.heldTurn):
		return nil, errLate
	case request.GetHold():
		e.held, e.heldTurn = true, request.GetTurn()
	}
	content, err := json.Marshal(e.memory)
	e.busy = true
	w.work()
	if err == nil {
		_, err = w.transfer(ctx, http.MethodPut, request.GetSnapshot(), content)
	}
	if w.life.Err() != nil {
		return nil, errEnded
	}
	if e.busy = false; err != nil {
		return nil, err
	}
	e.saved = &pb.Manifest{Version: layout.SnapshotVersion, Snapshot: request.GetSnapshot(), Machine: "model", Runtime: "model"}
	// One part stands for them all.
	for _, name := range layout.Parts {
		e.saved.Parts = append(e.saved.Parts, &pb.Part{Name: name, Size: int64(len(content)), Sha256: digest(content)})
	}
	return e.saved, nil
}

func digest(content []byte) []byte { return new(sha256.Sum256(content))[:] }

var errDamaged = errors.New("the snapshot is damaged")

func (w *worker) restore(manifest *pb.Manifest, into *memory) error {
	content, err := w.transfer(w.life, http.MethodGet, manifest.GetSnapshot(), nil)
	if err != nil {
		return err
	}
	if !bytes.Equal(digest(content), manifest.GetParts()[0].GetSha256()) {
		w.broken("snapshot %s is not what its manifest says", manifest.GetSnapshot())
		return errDamaged
	}
	return json.Unmarshal(content, into)
}

func (w *worker) transfer(ctx context.Context, method, snapshot string, content []byte) ([]byte, error) {
	w.unlock()
	defer w.mu.Lock()
	request, err := http.NewRequestWithContext(ctx, method, mtls.ControlURL+guard.PartPath(snapshot, layout.PartHost), bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

// host answers what a worker relays.
type host struct {
	*worker
	pb.UnimplementedCommandServiceHandler
}

func (h host) Open(ctx context.Context, holding *pb.Holding) (*pb.OpenResponse, error) {
	defer h.lock()()
	if e := h.granted(ctx); e != nil && e.route == guard.Grant(ctx).Route {
		return &pb.OpenResponse{}, h.open(e, guard.Grant(ctx).Step, holding)
	}
	return nil, errEnded
}

func (h host) Close(ctx context.Context, _ *pb.CloseRequest) (*pb.CloseResponse, error) {
	defer h.lock()()
	if e := h.granted(ctx); e != nil {
		e.closed[guard.Grant(ctx).Step] = true
	}
	return &pb.CloseResponse{}, nil
}

// Run expects a command's arguments to be its name, and the sandbox and step that its caller meant.
func (h host) Run(ctx context.Context, request *pb.RunRequest, events *connect.ServerStream[pb.CommandEvent]) error {
	defer h.lock()()
	e, step, argv := h.granted(ctx), guard.Grant(ctx).Step, request.GetArgv()
	switch {
	case e == nil || e.held || !e.running || !h.leased():
		return errEnded
	case !slices.Equal(argv[1:], []string{e.route.Sandbox, step}):
		h.broken("%s got %q under step %q", e.route, argv, step)
	case !e.holds(step):
		return errStepEnded
	case e.memory.Ran[request.GetCommand()]:
		h.seen["a command was asked for again"]++
	default:
		e.memory.Ran[request.GetCommand()] = true
		if h.ran[argv[0]]++; h.ran[argv[0]] > 1 {
			h.broken("%s has run command %s again", e.route, argv[0])
		}
		if h.dice.IntN(100) < h.weather.fatal {
			h.seen["a command killed its host"]++
			e.stop(&pb.Ending{Reason: "its host died"})
			h.sleep(time.Second)
			return errEnded
		}
	}
	return h.follow(e, events)
}

func (h host) Attach(ctx context.Context, request *pb.AttachRequest, events *connect.ServerStream[pb.CommandEvent]) error {
	defer h.lock()()
	e := h.granted(ctx)
	if e == nil {
		return errEnded
	}
	if h.seen["a command was followed again"]++; !e.memory.Ran[request.GetCommand()] {
		h.broken("%s was asked for command %s, which it has forgotten", e.route, request.GetCommand())
	}
	return h.follow(e, events)
}

func (h host) follow(e *execution, events *connect.ServerStream[pb.CommandEvent]) (err error) {
	h.unlocked(func() {
		err = events.Send(&pb.CommandEvent{Event: &pb.CommandEvent_Started{Started: &pb.CommandInfo{}}})
	})
	if h.sleep(time.Duration(h.dice.IntN(3000)) * time.Millisecond); err != nil || e.held || !e.running {
		return errEnded
	}
	h.unlocked(func() { err = events.Send(&pb.CommandEvent{Event: &pb.CommandEvent_Exit{Exit: &pb.Exit{}}}) })
	return err
}

// spend is the gateway's part in a request of a step's. It reports whether that was sent.
func (w *worker) spend(e *execution, step string) bool {
	answer, err := call(w, 10*time.Second, w.control.Consult, &pb.ConsultRequest{
		Execution: e.name(), Ask: &pb.Ask{Step: step, Question: &pb.Ask_Spend{Spend: []byte(`{"requests": 1}`)}},
	})
	if w.seen["spending: "+answer.GetCode()]++; err != nil || answer.GetCode() != "" || !e.running || e.held || !w.leased() || !e.holds(step) {
		return false
	}
	e.memory.Used[step]++
	w.used[step]++
	return true
}
