package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Equip signs all that a sandbox holds for a new execution, in the transaction that gives it one, and notes its standing.
// The entries are to follow that of the execution's start.
func (b *Broker) Equip(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, compiled *terms.Compiled) (*pb.Activation, []ledger.Entry, error) {
	k, activation, err := b.activation(ctx, tx, *sandbox, compiled)
	if err != nil {
		return nil, nil, err
	}
	sandbox.Standing, sandbox.LabelsApplied = k.held.terms.Authority.Allow, len(k.run.Labels)
	var entries []ledger.Entry
	err = k.regrantAll(activation, func() error {
		if k.held == nil {
			return endWithLoans(ctx, tx, &k.step, time.Now(), "", "the run's labels no longer allow it")
		}
		entry := k.entry(ledger.StepRegranted, "")
		entry.Execution, entry.Capabilities, entry.ExpiresAt = &k.sandbox.Route, k.step.Granted, k.step.ExpiresAt
		k.step.LabelsApplied, entries = len(k.run.Labels), append(entries, entry)
		return tx.PutStep(ctx, k.step)
	})
	return activation, entries, err
}

// EquipAgain is Equip for another attempt at an execution that may already hold something, so it notes nothing as applied or ended.
func (b *Broker) EquipAgain(ctx context.Context, tx store.Tx, sandbox store.Sandbox, compiled *terms.Compiled) (*pb.Activation, error) {
	k, activation, err := b.activation(ctx, tx, sandbox, compiled)
	if err != nil || sandbox.State != store.Starting {
		return activation, err
	}
	return activation, k.regrantAll(activation, func() error { return nil })
}

// activation has standing alone, which it leaves in k.held.
func (b *Broker) activation(ctx context.Context, tx store.Tx, sandbox store.Sandbox, compiled *terms.Compiled) (*books, *pb.Activation, error) {
	run, err := tx.Run(ctx, sandbox.Run)
	if err != nil {
		return nil, nil, err
	}
	// A secret that has gone keeps a new sandbox from starting, but must not cost an old one its memory and files.
	held, err := b.standing(ctx, sandbox, run, compiled)
	if err != nil && (fault.From(err) == nil || (sandbox.Route.Generation == 1 && sandbox.Route.Attempt == 1)) {
		return nil, nil, err
	}
	activation := &pb.Activation{Turn: sandbox.Turn, Steps: map[string]*pb.Holding{}}
	activation.Standing, err = held.sign(b.Router.To(sandbox.Route, ""))
	return &books{Broker: b, ctx: ctx, tx: tx, terms: compiled, run: run, sandbox: sandbox, held: &held}, activation, err
}

// regrantAll calls note for each open step, with k.held nil if it holds nothing any more.
func (k *books) regrantAll(activation *pb.Activation, note func() error) error {
	live, err := k.tx.LiveSteps(k.ctx, k.run.ID, k.sandbox.ID())
	if err != nil || len(live) == 0 {
		return err
	}
	others, err := k.tx.LiveSandboxesOf(k.ctx, k.run.ID)
	for i := 0; i < len(live) && err == nil; i++ {
		// A loan may have just ended with its borrower.
		if k.step, err = k.tx.Step(k.ctx, live[i].ID); err == nil && k.step.State == store.StepOpen {
			err = cmp.Or(k.regrant(activation, others), note())
		}
	}
	return err
}

func (k *books) regrant(activation *pb.Activation, sandboxes []store.Sandbox) (err error) {
	if k.held = nil; !k.step.Holds(time.Now()) {
		return nil
	}
	// Its own delivery still waits for another sandbox to lose what the step's labels cost it.
	if slices.ContainsFunc(sandboxes, func(other store.Sandbox) bool {
		return other.ID() != k.sandbox.ID() && other.State.Resident() && max(other.LabelsApplied, 0) < k.step.LabelsApplied
	}) {
		return k.revokeByPolicy()
	}
	// Its gate has not been held to the latest labels, and cannot be told from inside a transaction.
	if namesArm(k.step) && k.step.LabelsApplied < len(k.run.Labels) {
		return k.revokeByPolicy()
	}
	if err = k.narrow(); err == nil && k.held != nil {
		activation.Steps[k.step.ID], err = k.held.sign(k.Router.To(k.sandbox.Route, k.step.ID))
	}
	return err
}
