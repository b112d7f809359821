package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Requalify returns when every step and every sandbox's standing in a run has
// lost what the run's labels cost it, connections included. It may be repeated.
func (b *Broker) Requalify(ctx context.Context, id string) error {
	return b.RequalifyBut(ctx, id, func(store.Sandbox) bool { return false })
}

// RequalifyBut is Requalify without some sandboxes.
func (b *Broker) RequalifyBut(ctx context.Context, id string, skip func(store.Sandbox) bool) error {
	run, runErr := b.Store.Run(ctx, id)
	sandboxes, sandboxesErr := b.Store.LiveSandboxesOf(ctx, id)
	steps, stepsErr := b.Store.LiveSteps(ctx, id, "")
	if err := cmp.Or(runErr, sandboxesErr, stepsErr); err != nil {
		return err
	}
	var all errgroup.Group
	for _, sandbox := range sandboxes {
		// Its next execution is granted only what the labels allow.
		if !sandbox.State.Resident() || skip(sandbox) {
			continue
		}
		all.Go(func() error {
			var err error
			for _, step := range steps {
				if step.Sandbox == sandbox.ID() && step.State == store.StepOpen && step.LabelsApplied < len(run.Labels) {
					err = cmp.Or(err, b.requalifyStep(ctx, sandbox, step.ID))
				}
			}
			// Standing comes last, so a sandbox that is up to date has no step that is not.
			if err == nil && sandbox.LabelsApplied < len(run.Labels) {
				err = b.requalifyStanding(ctx, sandbox)
			}
			return err
		})
	}
	return all.Wait()
}

func (b *Broker) requalifyStanding(ctx context.Context, sandbox store.Sandbox) error {
	var held holding
	k, err := b.open(ctx, sandbox, func(k *books) (err error) {
		// A credential that has gone must not keep standing from losing anything.
		if held, err = b.standing(ctx, k.sandbox, k.run, k.terms); err != nil && fault.From(err) == nil {
			return err
		}
		if sameCapabilities(k.sandbox.Standing, held.terms.Authority.Allow) {
			return nil
		}
		entry := k.entry(ledger.StandingChanged, "")
		k.sandbox.Standing, entry.Capabilities = held.terms.Authority.Allow, held.terms.Authority.Allow
		return cmp.Or(k.tx.UpdateSandbox(ctx, k.sandbox), k.record(entry))
	})
	if err == nil {
		err = b.deliver(ctx, k.sandbox, "", held)
	}
	if err != nil {
		return err
	}
	_, err = b.open(ctx, sandbox, func(later *books) error {
		if later.sandbox.Settings.Revision == k.sandbox.Settings.Revision {
			later.sandbox.LabelsApplied = max(later.sandbox.LabelsApplied, len(k.run.Labels))
		}
		return later.tx.UpdateSandbox(ctx, later.sandbox)
	})
	return err
}

func (b *Broker) requalifyStep(ctx context.Context, sandbox store.Sandbox, id string) error {
	k, err := b.open(ctx, sandbox, func(k *books) (err error) {
		if k.step, err = k.tx.Step(ctx, id); err != nil || !k.step.Holds(time.Now()) {
			return err
		}
		return k.narrow()
	})
	if err == nil && k.held != nil {
		err = b.deliver(ctx, k.sandbox, id, *k.held)
	}
	if (err == nil && k.held == nil) || fault.Is(err, fault.StepEnded) {
		_, err = b.end(ctx, sandbox, k.step, "", "the run's labels no longer allow it")
		return err
	}
	if err != nil {
		return err
	}
	return b.Store.Write(ctx, func(tx store.Tx) error {
		step, err := tx.Step(ctx, id)
		if err != nil {
			return err
		}
		step.LabelsApplied = max(step.LabelsApplied, len(k.run.Labels))
		return tx.PutStep(ctx, step)
	})
}

// narrow sets k.held to what k.step keeps. Files and root cannot be taken from running processes, so losing those revokes it, as does losing an arm.
func (k *books) narrow() error {
	var approved *policy.Escalation
	if k.step.Escalation != nil {
		approved = &k.step.Escalation.Asked
	}
	kept, err := k.terms.Requalify(k.step.Granted, approved, k.run.State())
	if err != nil || !SameView(k.step.Granted, kept.Allow) {
		return k.revokeByPolicy()
	}
	k.step.Revision++
	held, err := k.hold(k.ctx, k.sandbox, k.terms, k.step, kept)
	if err != nil && fault.From(err) == nil {
		return err
	}
	if err := k.addArms(&held); fault.From(err) != nil {
		return k.revokeByPolicy()
	} else if err != nil {
		return err
	}
	k.held = &held
	if lost, err := capability.Uncovered(k.step.Granted, kept.Allow); err != nil || len(lost) > 0 {
		entry := k.entry(ledger.StepNarrowed, "")
		k.step.Granted, entry.Capabilities = kept.Allow, kept.Allow
		if err := k.record(entry); err != nil {
			return err
		}
	}
	return k.tx.PutStep(k.ctx, k.step)
}

func (k *books) revokeByPolicy() error {
	k.step.RevokedBy = ledger.ByPolicy
	return k.tx.PutStep(k.ctx, k.step)
}

func sameCapabilities(a, b []capability.Capability) bool {
	return slices.EqualFunc(a, b, func(a, b capability.Capability) bool { return a.String() == b.String() })
}

// SameView reports whether two grants agree on files and root, which are fixed when a step's first process starts.
func SameView(a, b []capability.Capability) bool {
	before, after := capability.Authority{Allow: a}, capability.Authority{Allow: b}
	return before.HasRoot() == after.HasRoot() && slices.Equal(before.Files(), after.Files())
}
