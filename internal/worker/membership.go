//go:build linux

package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/lease"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// firstPatience is for calls made before the length of a lease is known.
	firstPatience = 10 * time.Second
	renewRetry    = 100 * time.Millisecond
)

// member is the state of registering and renewing.
type member struct {
	description *pb.RegisterRequest
	restarting  atomic.Bool

	renewing sync.Mutex
	renewals int64
	// term is the shortest lease that has been given.
	term time.Duration

	// early asks for a renewal now.
	early chan struct{}
	// dismissed gets the reason if the control plane will never take this worker again.
	dismissed chan error
}

// Join registers with the control plane, and keeps a lease from then on. It returns once the executions that
// have ended, or that nobody wants any more, are in the ledger and cleared away.
func (w *Worker) Join(ctx context.Context, address string) (err error) {
	w.member.early, w.member.dismissed = make(chan struct{}, 1), make(chan error, 1)
	if w.member.description, err = w.describe(address); err != nil {
		return err
	}
	if w.config.Pod != "" {
		if w.member.description.Machine, err = programsName(shownDirs); err != nil {
			return err
		}
	}
	found := w.all()
	if err = w.register(ctx); err == nil {
		err = w.renew(ctx)
	}
	if err != nil {
		return fmt.Errorf("register with the control plane: %w", err)
	}
	w.routines.Go(w.keepLease)
	w.routines.Go(w.listen)
	if w.config.Pool > 0 {
		w.routines.Go(w.keepPool)
	}
	for _, e := range found {
		w.routines.Go(func() { w.tend(w.life, e) })
	}
	for _, e := range found {
		if !e.serving() {
			if err := await(ctx, e.finished); err != nil {
				return fmt.Errorf("clear up after %s: %w", e.route().Sandbox, err)
			}
		}
	}
	return nil
}

// Dismissed gives the reason when the worker has been removed.
func (w *Worker) Dismissed() <-chan error { return w.member.dismissed }

// register acts on all that the control plane recorded while the worker was away, before there is a lease or a call again.
func (w *Worker) register(ctx context.Context) error {
	request, found := w.member.description, w.all()
	request.Executions = nil
	for _, e := range found {
		if request.Executions = append(request.Executions, e.journal.execution); !isClosed(e.started) {
			e.stop("its worker lost touch with the control plane")
		}
	}
	asking, cancel := context.WithTimeout(ctx, firstPatience)
	defer cancel()
	answer, err := w.config.Control.Register(asking, request)
	if err == nil {
		err = w.setKeys(answer.GetKeys())
	}
	if err != nil {
		return err
	}
	var reconciling errgroup.Group
	for _, e := range found {
		reconciling.Go(func() error { return e.reconcile(ctx, answer.GetWanted()) })
	}
	if err := reconciling.Wait(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = answer.GetSession()
	close(w.registered)
	return nil
}

func (e *execution) reconcile(ctx context.Context, wanted []*pb.Wanted) error {
	at := slices.IndexFunc(wanted, func(kept *pb.Wanted) bool { return proto.Equal(kept.GetExecution(), e.journal.execution) })
	reason := "it was no longer wanted"
	if at >= 0 && e.serving() {
		asking, cancel := context.WithTimeout(ctx, firstPatience)
		defer cancel()
		if _, err := e.host.Retain(asking, &pb.RetainRequest{Steps: wanted[at].GetSteps(), Ended: wanted[at].GetEnded()}); err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		reason = "its host did not answer a new worker"
	}
	if e.running() {
		e.stop(reason)
	}
	if err := await(ctx, e.started); err != nil {
		return err
	}
	return await(ctx, e.process.exited)
}

// awaitSession waits while the worker is registering.
func (w *Worker) awaitSession(ctx context.Context) error {
	w.mu.Lock()
	registered := w.registered
	w.mu.Unlock()
	return await(ctx, registered)
}

func (w *Worker) currentSession() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.session
}

// renew counts the lease from before it asks, so that it runs out here before it does for the control plane.
func (w *Worker) renew(ctx context.Context) error {
	w.member.renewing.Lock()
	defer w.member.renewing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(w.member.term/3, firstPatience))
	defer cancel()
	w.member.renewals++
	request := &pb.RenewRequest{
		Session: w.currentSession(), Number: w.member.renewals, KeysVersion: w.keys.Load().set.GetVersion(),
		HoldsMs: (w.lease.Left() + time.Millisecond - 1).Milliseconds(), Restart: w.member.restarting.Load(), Idle: w.idle(),
	}
	if w.config.Pool > 0 {
		request.Pooled = new(w.pool.size())
	}
	asked := lease.Now()
	answer, err := w.config.Control.Renew(ctx, request)
	if connect.CodeOf(err) == connect.CodeAborted {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.session, w.registered = 0, make(chan struct{})
	}
	if err == nil {
		err = w.setKeys(answer.GetKeys())
	}
	if err != nil {
		return err
	}
	term := time.Duration(answer.GetLeaseMs()) * time.Millisecond
	w.lease.Set(asked + term)
	w.pool.expect(answer.GetUsual())
	if w.member.term = min(cmp.Or(w.member.term, term), term); w.keys.Load().set.GetVersion() > request.GetKeysVersion() {
		w.renewEarly() // a rotation waits to hear of it
	}
	if chain := answer.GetCertificates(); len(chain) > 0 {
		if err := w.config.Control.Recertify(chain); err != nil {
			w.config.Log.Error("cannot store the new certificate", "error", err)
		}
	}
	return nil
}

func (m *member) interval() time.Duration {
	m.renewing.Lock()
	defer m.renewing.Unlock()
	return m.term / 4
}

func (w *Worker) keepLease() {
	for wait, failing := w.member.interval(), false; ; {
		select {
		case <-time.After(wait):
		case <-w.member.early:
		case <-w.life.Done():
			return
		}
		var err error
		if w.currentSession() == 0 {
			err = w.register(w.life)
		}
		if err == nil {
			err = w.renew(w.life)
		}
		switch {
		case err == nil || w.life.Err() != nil:
			wait, failing = w.member.interval(), false
			continue
		case connect.CodeOf(err) == connect.CodeUnauthenticated:
			w.dismiss(err)
			return
		case !failing:
			w.config.Log.Warn("cannot renew the lease; sandboxes stall when it runs out", "error", err)
		}
		w.config.Control.Reconnect()
		wait, failing = renewRetry, true
	}
}

// dismiss ends the executions of a worker that has been removed, which have been given up.
func (w *Worker) dismiss(reason error) {
	for _, e := range w.all() {
		e.stop("its worker was removed")
	}
	w.member.dismissed <- reason
}

func (w *Worker) renewEarly() {
	select {
	case w.member.early <- struct{}{}:
	default:
	}
}

func (w *Worker) listen() {
	for w.life.Err() == nil {
		_, err := w.config.Control.Listen(w.life, &pb.ListenRequest{KeysVersion: w.keys.Load().set.GetVersion()})
		if err == nil {
			w.renewEarly()
		}
		pause(w.life, renewRetry)
	}
}

// AnnounceRestart has the control plane hold its calls for the next worker, and asks for a lease that lasts until then.
// Without it, sandboxes stall until the next worker has one.
func (w *Worker) AnnounceRestart() {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if w.currentSession() != 0 && !w.config.Tethered && w.config.Pod == "" {
		w.member.restarting.Store(true)
		_ = w.renew(ctx)
	}
}

// setKeys never goes back, since a replica may be behind.
func (w *Worker) setKeys(set *pb.KeySet) error {
	if set.GetVersion() <= w.keys.Load().set.GetVersion() {
		return nil
	}
	public, err := guard.DecodeKeys(set)
	if err == nil && w.keys.Swap(&keys{set, public}).set == nil {
		close(w.hasKeys)
	}
	return err
}
