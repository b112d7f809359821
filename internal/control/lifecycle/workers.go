package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// drainedAtOnce is how many of a worker's sandboxes move together.
const drainedAtOnce = 4

// Drain places nothing more on a worker, and returns when it has no sandbox. One that no other worker can take is paused.
func (l *Lifecycle) Drain(ctx context.Context, caller access.Caller, worker string) error {
	if err := l.SetDraining(ctx, caller, worker, true); err != nil {
		return err
	}
	for {
		residents, err := l.Store.Residents(ctx, worker)
		if err != nil || len(residents) == 0 {
			return err
		}
		if state, err := l.Store.Worker(ctx, worker); err != nil || !state.Draining {
			return cmp.Or[error](err, fault.New(fault.Conflict, "the drain was called off"))
		}
		var moving errgroup.Group
		moving.SetLimit(drainedAtOnce)
		for _, sandbox := range residents {
			moving.Go(func() error { return l.evict(ctx, sandbox.ID(), worker, caller.Name) })
		}
		if err := moving.Wait(); err != nil {
			return err
		}
	}
}

func (l *Lifecycle) evict(ctx context.Context, id, worker, by string) error {
	sandbox, err := l.awaitRest(ctx, id)
	switch {
	case err != nil || !sandbox.State.Resident() || sandbox.Route.Worker != worker:
		return err
	case sandbox.State == store.Stopping:
		_, err = l.Stop(ctx, sandbox)
		return err
	}
	operation := store.Operation{Goal: store.ToMove, By: by, Fallback: true}
	if by == byEviction {
		waiting, cancel := context.WithTimeout(ctx, headStart)
		_ = l.requireDestination(waiting, sandbox, "") // placing asks again
		cancel()
	} else if fault.From(l.requireDestination(ctx, sandbox, "")) != nil {
		operation = store.Operation{Goal: store.ToPause, By: by}
	}
	_, failure := l.operate(ctx, id, operation)
	if failure == nil {
		return nil
	}
	// One that has been deleted meanwhile has left, or will be stopped on the next round.
	if sandbox, err = l.Store.Sandbox(ctx, id); err == nil && sandbox.State != store.Stopping && sandbox.State.Resident() && sandbox.Route.Worker == worker {
		return fault.New(fault.Unavailable, "sandbox %s is still on the worker: %v", id, failure)
	}
	return err
}

// byEviction asks for the moves of Leave. No key can have that name.
const byEviction = "its pod's eviction"

// headStart is how much of a pod's grace period goes on waiting for another, before the sandbox is saved without one.
const headStart = 10 * time.Second

// Leave is Drain for a worker that is about to be killed. Its sandboxes wait elsewhere for a worker, and are paused if none comes.
func (l *Lifecycle) Leave(ctx context.Context, worker string) error {
	var residents []store.Sandbox
	err := l.Router.Fleet.Change(ctx, worker, func(tx store.Tx, w *store.Worker) (err error) {
		w.Draining = true
		residents, err = tx.Residents(ctx, worker)
		return err
	})
	for _, resident := range residents {
		err = cmp.Or(err, l.evict(ctx, resident.ID(), worker, byEviction))
	}
	return err
}

// SetDraining says whether a worker is to be given nothing new.
func (l *Lifecycle) SetDraining(ctx context.Context, caller access.Caller, worker string, draining bool) error {
	if err := caller.RequireOperator("drain workers"); err != nil {
		return err
	}
	return l.Router.Fleet.Change(ctx, worker, func(tx store.Tx, w *store.Worker) error {
		kind := ledger.WorkerUndrained
		if w.Draining = draining; draining {
			kind = ledger.WorkerDrained
		}
		return caller.Record(ctx, tx, caller.Tenant, kind, worker)
	})
}

// RemoveWorker forgets a worker that has no sandbox or no lease. Its certificate is good for nothing afterwards.
func (l *Lifecycle) RemoveWorker(ctx context.Context, caller access.Caller, name string) error {
	if err := caller.RequireOperator("remove workers"); err != nil {
		return err
	}
	return l.Store.Write(ctx, func(tx store.Tx) error {
		worker, workerErr := tx.Worker(ctx, name)
		residents, residentsErr := tx.Residents(ctx, name)
		switch err := cmp.Or(workerErr, residentsErr); {
		case errors.Is(err, store.ErrNotFound):
			return fault.Unknown("worker")
		case err != nil:
			return err
		case len(residents) > 0 && !worker.Fenced():
			return fault.New(fault.Conflict, "the worker has %d sandboxes and may hold a lease; drain it first", len(residents))
		case worker.Substrate == identity.Gate && !worker.Fenced():
			return fault.New(fault.Conflict, "the gate may hold a lease; stop it first, and wait until it is silent")
		}
		return cmp.Or(GiveUp(ctx, tx, name), tx.DeleteWorker(ctx, name), caller.Record(ctx, tx, caller.Tenant, ledger.WorkerRemoved, name))
	})
}

// GiveUp ends the executions of a worker that has no lease, so that their sandboxes go back to their latest snapshots.
func GiveUp(ctx context.Context, tx store.Tx, worker string) error {
	residents, err := tx.Residents(ctx, worker)
	for _, sandbox := range residents {
		err = cmp.Or(err, RecordEnding(ctx, tx, &sandbox, &pb.Ending{Reason: "its worker was lost", Gap: true}))
		err = cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
	}
	return err
}
