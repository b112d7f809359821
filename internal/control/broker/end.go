package broker

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Close returns when the step's processes and connections are gone and its uses
// are in the ledger. It withdraws a pending step, and may be repeated.
func (b *Broker) Close(ctx context.Context, caller access.Caller, id string) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil || !step.State.Live() {
		return step, err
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
	if err != nil || !step.State.Live() {
		return step, err
	}
	ctx, at := context.WithoutCancel(ctx), time.Now()
	// The cut does not wait for the disk, and happens even if the disk fails.
	var cutting errgroup.Group
	cutting.Go(func() error { return b.cut(ctx, sandbox, id) })
	markErr := b.Store.Write(ctx, func(tx store.Tx) error {
		if step, err = tx.Step(ctx, id); err != nil {
			return err
		}
		return MarkRevoked(ctx, tx, step, caller.Name)
	})
	cutErr := cutting.Wait()
	if markErr != nil {
		return store.Step{}, markErr
	}
	return b.recordEnd(ctx, step, cutErr, at, "", "")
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
	return b.recordEnd(ctx, step, b.cut(ctx, sandbox, step.ID), at, by, reason)
}

func (b *Broker) cut(ctx context.Context, sandbox store.Sandbox, step string) error {
	link := b.Router.To(sandbox.Route, step)
	if _, err := router.Call(ctx, link.Steps().Close, &pb.CloseRequest{}); err != nil {
		return err
	}
	return link.Flush(ctx)
}

// recordEnd also ends the loans to the step's commands, which its host has cut with it.
func (b *Broker) recordEnd(ctx context.Context, step store.Step, cutErr error, at time.Time, by, reason string) (store.Step, error) {
	if cutErr != nil {
		return b.awaitEndOfSandbox(ctx, step.ID, cutErr)
	}
	err := b.Store.Write(ctx, func(tx store.Tx) (err error) {
		if step, err = tx.Step(ctx, step.ID); err != nil || !step.State.Live() {
			return err
		}
		live, err := tx.LiveSteps(ctx, step.Run, step.Sandbox)
		for _, loan := range live {
			if err == nil && loan.Borrower != nil && loan.Borrower.Step == step.ID {
				err = tx.EndStep(ctx, &loan, at, "", "the step that it was for has ended")
			}
		}
		return cmp.Or(err, tx.EndStep(ctx, &step, at, by, reason))
	})
	return step, err
}

// awaitEndOfSandbox covers a close that failed because the sandbox is dying, which ends its steps as surely.
func (b *Broker) awaitEndOfSandbox(ctx context.Context, id string, cause error) (store.Step, error) {
	var (
		step store.Step
		err  error
	)
	ended := shortly(ctx, func() bool {
		step, err = b.Store.Step(ctx, id)
		return err != nil || !step.State.Live()
	})
	if !ended {
		err = cause
	}
	return step, err
}

// Diagnose replaces the error of a call that a sandbox did not answer with the reason that it has ended, if it has.
func (b *Broker) Diagnose(ctx context.Context, target Target, err error) error {
	if !fault.Is(err, fault.Unavailable) {
		return err
	}
	var ended error
	shortly(ctx, func() bool {
		if sandbox, err := b.Store.Sandbox(ctx, target.Sandbox.ID()); err == nil {
			ended = requireRunning(sandbox)
		}
		return ended != nil
	})
	return cmp.Or(ended, err)
}

// shortly waits about as long as a worker takes to report a host's death.
func shortly(ctx context.Context, happened func() bool) bool {
	const tries, pause = 40, 25 * time.Millisecond
	for try := 0; try < tries && ctx.Err() == nil; try++ {
		if happened() {
			return true
		}
		time.Sleep(pause)
	}
	return false
}
