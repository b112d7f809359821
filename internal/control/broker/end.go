package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Close returns when the step's processes and connections are gone and its uses
// are in the ledger. It withdraws a pending step, and may be repeated.
func (b *Broker) Close(ctx context.Context, caller access.Caller, id string) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil {
		return step, err
	}
	if !step.State.Live() {
		return b.confirmEnded(ctx, step)
	}
	reason := ""
	if step.State == store.StepPending {
		reason = "it was withdrawn"
	}
	return b.end(context.WithoutCancel(ctx), sandbox, step, caller.Name, reason)
}

// Revoke is Close for anyone who can see the step. If it cannot be confirmed, it stands, and is confirmed later.
func (b *Broker) Revoke(ctx context.Context, caller access.Caller, id string) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToRead)
	if err != nil {
		return step, err
	}
	if !step.State.Live() {
		return b.confirmEnded(ctx, step)
	}
	ctx, at := context.WithoutCancel(ctx), time.Now()
	// The cut does not wait for the disk, and happens even if the disk fails.
	cutting := make(chan cut, 1)
	go func(step store.Step) { cutting <- b.cut(ctx, sandbox, step, store.StepRevoked) }(step)
	markErr := b.Store.Write(ctx, func(tx store.Tx) error {
		if step, err = tx.Step(ctx, id); err != nil {
			return err
		}
		return MarkRevoked(ctx, tx, step, caller.Name)
	})
	done := <-cutting
	if markErr != nil {
		return store.Step{}, markErr
	}
	return b.recordEnd(ctx, step, done, at, "", "")
}

// MarkRevoked begins the revocation of a step that was read in this transaction. One that is pending is denied.
func MarkRevoked(ctx context.Context, tx store.Tx, step store.Step, by string) error {
	switch now := time.Now(); {
	case step.State == store.StepPending:
		return tx.EndStep(ctx, &step, now, by, "it was revoked")
	case step.Holds(now):
		step.RevokedBy = by
		return tx.PutStep(ctx, step)
	}
	return nil
}

// Finish confirms and records the end of a step that is past its deadline, or marked as revoked.
func (b *Broker) Finish(ctx context.Context, step store.Step) error {
	sandbox, err := b.Store.Sandbox(ctx, step.Sandbox)
	if err == nil {
		_, err = b.end(ctx, sandbox, step, "", "")
	}
	return err
}

// end tells the host of a pending step too, since an approval may be on its way there.
func (b *Broker) end(ctx context.Context, sandbox store.Sandbox, step store.Step, by, reason string) (store.Step, error) {
	at := time.Now()
	return b.recordEnd(ctx, step, b.cut(ctx, sandbox, step, endingOf(step)), at, by, reason)
}

// cut is the outcome of taking a step from one execution of its sandbox, and from its arms.
type cut struct {
	// sandbox is as it was known then.
	sandbox store.Sandbox
	// fenced is set if the worker's lease has run out instead.
	fenced bool
	err    error
}

func (b *Broker) cut(ctx context.Context, sandbox store.Sandbox, step store.Step, ending store.StepState) cut {
	// Neither a gate nor a host waits for the other.
	released := make(chan error, 1)
	go func() { released <- b.release(ctx, step, ending) }()
	fenced, err := b.Router.Fleet.Confirm(ctx, sandbox.Route.Worker, func(ctx context.Context) error {
		return b.Router.At(ctx, sandbox, step.ID, func(ctx context.Context, link router.Link) error {
			if _, err := router.Call(ctx, link.Steps().Close, &pb.CloseRequest{}); err != nil {
				return err
			}
			return link.Flush(ctx)
		})
	})
	if errors.Is(err, router.ErrGone) {
		err = nil
	}
	return cut{sandbox, fenced, cmp.Or(err, <-released)}
}

// holds reports whether no execution can have the step, as of this transaction.
func (c cut) holds(ctx context.Context, tx store.Tx, now store.Sandbox) bool {
	return !now.State.Resident() || (now.Has(c.sandbox.Route) && (!c.fenced || fleet.IsFenced(ctx, tx.Reader, now.Route.Worker)))
}

// recordEnd cuts again if the step has been granted to a new execution, or an arm, meanwhile.
func (b *Broker) recordEnd(ctx context.Context, step store.Step, done cut, at time.Time, by, reason string) (store.Step, error) {
	for done.err == nil {
		var sandbox store.Sandbox
		err := b.Store.Write(ctx, func(tx store.Tx) error {
			var stepErr, sandboxErr error
			step, stepErr = tx.Step(ctx, step.ID)
			sandbox, sandboxErr = tx.Sandbox(ctx, step.Sandbox)
			if err := cmp.Or(stepErr, sandboxErr); err != nil || !step.State.Live() || !done.holds(ctx, tx, sandbox) {
				return err
			}
			if namesArm(step) {
				// An approval may have given it one meanwhile.
				if held, err := tx.HeldArms(ctx, step.ID); err != nil || len(held) > 0 {
					return err
				}
			}
			return endWithLoans(ctx, tx, &step, at, by, reason)
		})
		if err != nil || !step.State.Live() {
			return step, err
		}
		done = b.cut(ctx, sandbox, step, endingOf(step))
	}
	return step, done.err
}

// endWithLoans also ends the loans to the step's commands, which its host has cut with it.
func endWithLoans(ctx context.Context, tx store.Tx, step *store.Step, at time.Time, by, reason string) error {
	live, err := tx.LiveSteps(ctx, step.Run, step.Sandbox)
	for _, loan := range live {
		if err == nil && loan.Borrower != nil && loan.Borrower.Step == step.ID {
			err = tx.EndStep(ctx, &loan, at, "", "the step that it was for has ended")
		}
	}
	return cmp.Or(err, tx.EndStep(ctx, step, at, by, reason))
}
