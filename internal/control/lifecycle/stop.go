package lifecycle

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Delete returns when the sandbox's processes are gone and its journal is in the ledger, or its worker's lease has run out.
func (l *Lifecycle) Delete(ctx context.Context, caller access.Caller, id string) error {
	if _, err := caller.FindSandbox(ctx, l.Store.Reader, id, access.ToUse); err != nil {
		return err
	}
	return l.delete(l.Life, id)
}

func (l *Lifecycle) delete(ctx context.Context, id string) error {
	sandbox, err := l.change(ctx, id, func(tx store.Tx, sandbox *store.Sandbox) error {
		if !sandbox.State.Live() {
			sandbox.State = store.Deleted
			return nil
		}
		return markStopping(ctx, tx, sandbox, "")
	})
	if err != nil {
		return err
	}
	release := func() error {
		return l.Broker.ReleaseArms(ctx, func(step store.Step) bool { return step.Sandbox == id })
	}
	// Neither a gate nor a worker waits for the other.
	released := make(chan error, 1)
	go func() { released <- release() }()
	_, err = l.Stop(ctx, sandbox)
	if err = cmp.Or(err, <-released); err != nil {
		return err
	}
	// An approval may have given a step an arm meanwhile.
	return release()
}

// markStopping takes the sandbox from any operation. One without an execution ends at once.
func markStopping(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, reason string) error {
	if sandbox.Turn, sandbox.Reason = sandbox.Turn+1, reason; sandbox.State.Resident() {
		enter(sandbox, store.Stopping)
		return nil
	}
	stopped(sandbox)
	return end(ctx, tx, sandbox)
}

// Expire ends a sandbox that the sweep has found past its time, or half stopped.
func (l *Lifecycle) Expire(ctx context.Context, seen store.Sandbox) (err error) {
	if seen.State != store.Paused {
		_, err = l.Stop(ctx, seen)
		return err
	}
	_, err = l.change(ctx, seen.ID(), func(tx store.Tx, sandbox *store.Sandbox) error {
		if sandbox.Turn != seen.Turn || sandbox.State != store.Paused {
			return nil
		}
		sandbox.State, sandbox.Reason = store.Expired, "it was paused for too long"
		return end(ctx, tx, sandbox)
	})
	return err
}

var errHeardAgain = fault.New(fault.Unavailable, "the worker has come back, and has yet to stop the execution")

// Stop ends one execution of a sandbox, and returns what has become of the sandbox. It may be repeated.
// No successor can start before this, or the worker's own report, has been recorded.
func (l *Lifecycle) Stop(ctx context.Context, seen store.Sandbox) (store.Sandbox, error) {
	if !seen.State.Resident() {
		return seen, nil
	}
	route := seen.Route
	fenced, err := l.Router.Fleet.Confirm(ctx, route.Worker, func(ctx context.Context) error {
		_, err := l.Router.To(route, "").Worker().Stop(ctx, &pb.StopRequest{})
		return router.Explain(err)
	})
	// A worker that had the execution has reported its end by now. One that never had it has not.
	if sandbox, readErr := l.Store.Sandbox(ctx, seen.ID()); readErr == nil && !sandbox.Has(route) {
		return sandbox, nil
	}
	if err != nil {
		return seen, err
	}
	return l.change(ctx, seen.ID(), func(tx store.Tx, sandbox *store.Sandbox) error {
		switch {
		case !sandbox.Has(route):
			return nil
		case !fenced:
			return RecordEnding(ctx, tx, sandbox, Missing(*sandbox))
		case !fleet.IsFenced(ctx, tx.Reader, route.Worker):
			return errHeardAgain
		}
		return RecordEnding(ctx, tx, sandbox, &pb.Ending{Reason: "its worker went silent", Gap: true})
	})
}

// Missing is the ending of an execution that its worker does not have.
func Missing(sandbox store.Sandbox) *pb.Ending {
	unstarted := sandbox.State == store.Starting || sandbox.State == store.Aborting
	return &pb.Ending{Reason: "its worker has no trace of it", Gap: !unstarted, Inert: unstarted}
}
