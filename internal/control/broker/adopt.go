package broker

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Adopt lends an open step's network capabilities to a standing process, as if its request had named it.
// It costs nothing, and moves no deadline. If the sandbox cannot do it, the step ends.
func (b *Broker) Adopt(ctx context.Context, caller access.Caller, sandbox, id string, pid int) error {
	if _, err := b.Enter(ctx, caller, sandbox, id); err != nil {
		return err
	}
	return b.setAdopted(ctx, caller, id, pid, func(step store.Step) error {
		switch {
		case !step.Request.IsNetworkOnly():
			return fault.New(fault.Invalid, "the step has fs, root or port, so it cannot adopt a process")
		case step.Request.Adopt != 0:
			return fault.New(fault.Conflict, "the step has adopted another process")
		}
		return requireHolding(step)
	})
}

// GiveBack undoes Adopt, unless the step's end has. The children that the process started meanwhile are killed.
// If the sandbox cannot do it, the step is closed.
func (b *Broker) GiveBack(ctx context.Context, caller access.Caller, id string) error {
	err := b.setAdopted(ctx, caller, id, 0, requireHolding)
	switch {
	case fault.Is(err, fault.StepEnded):
		return nil
	case err != nil:
		// Its end takes the process from it too, also in a guest that is saved.
		_, err = b.Close(ctx, caller, id)
	}
	return err
}

func (b *Broker) setAdopted(ctx context.Context, caller access.Caller, id string, pid int, check func(store.Step) error) error {
	_, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil {
		return err
	}
	_, err = b.decide(ctx, sandbox, func(k *books) (err error) {
		k.step, err = k.tx.Step(ctx, id)
		if err = cmp.Or(err, check(k.step)); err != nil {
			return err
		}
		if k.sandbox.State != store.Running {
			return fault.New(fault.Conflict, "the sandbox is being paused or moved")
		}
		k.step.Request.Adopt = pid
		if err := k.narrow(); err != nil {
			return err
		}
		if k.refusal = requireHolding(k.step); k.refusal != nil {
			return nil
		}
		return k.record(k.entry(ledger.StepAdopted, caller.Name))
	})
	return err
}
