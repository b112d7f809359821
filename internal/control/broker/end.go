package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Close returns when the step's processes and connections are gone and its uses are in the ledger. It may be repeated.
func (b Broker) Close(ctx context.Context, caller access.Caller, id string) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil || step.State != store.StepOpen {
		return step, err
	}
	return b.end(context.WithoutCancel(ctx), sandbox, step, caller.Name, "")
}

// Find returns a step. One past its deadline is recorded as expired first.
func (b Broker) Find(ctx context.Context, caller access.Caller, id string) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToRead)
	if err != nil || step.State != store.StepOpen || step.Holds(time.Now()) {
		return step, err
	}
	return b.end(ctx, sandbox, step, "", "")
}

// List returns a sandbox's steps.
func (b Broker) List(ctx context.Context, caller access.Caller, sandbox string, page store.Page) ([]store.Step, error) {
	if _, err := caller.FindSandbox(ctx, b.Store.Reader, sandbox, access.ToRead); err != nil {
		return nil, err
	}
	return b.Store.Steps(ctx, sandbox, page)
}

// Expire records the end of a step that is past its deadline. Its host has ended it by itself.
func (b Broker) Expire(ctx context.Context, step store.Step) error {
	sandbox, err := b.Store.Sandbox(ctx, step.Sandbox)
	if err == nil {
		_, err = b.end(ctx, sandbox, step, "", "")
	}
	return err
}

func (b Broker) end(ctx context.Context, sandbox store.Sandbox, step store.Step, by, reason string) (store.Step, error) {
	at := time.Now()
	link := b.Router.To(sandbox.Route, step.ID)
	_, err := router.Call(ctx, link.Steps().Close, &pb.CloseRequest{})
	if err == nil {
		err = link.Flush(ctx)
	}
	if err != nil {
		return b.awaitEndOfSandbox(ctx, step.ID, err)
	}
	err = b.Store.Write(ctx, func(tx store.Tx) error {
		if step, err = tx.Step(ctx, step.ID); err != nil || step.State != store.StepOpen {
			return err
		}
		return tx.EndStep(ctx, &step, at, by, reason)
	})
	return step, err
}

// awaitEndOfSandbox covers a close that failed because the sandbox is dying, which ends its steps as surely.
func (b Broker) awaitEndOfSandbox(ctx context.Context, id string, cause error) (store.Step, error) {
	var (
		step store.Step
		err  error
	)
	ended := shortly(ctx, func() bool {
		step, err = b.Store.Step(ctx, id)
		return err != nil || step.State != store.StepOpen
	})
	if !ended {
		err = cause
	}
	return step, err
}

// Diagnose replaces the error of a call that a sandbox did not answer with the reason that it has ended, if it has.
func (b Broker) Diagnose(ctx context.Context, target Target, err error) error {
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
