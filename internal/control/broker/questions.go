package broker

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Spend takes what a host is about to send from its run's budget, for a step or for standing.
func (b *Broker) Spend(ctx context.Context, sandbox store.Sandbox, step string, cost budget.Amounts) error {
	_, err := b.open(ctx, sandbox, func(k *books) error {
		if !k.sandbox.Has(sandbox.Route) || k.sandbox.State == store.Retiring {
			return fault.New(fault.RouteStale, "the execution has been retired")
		}
		if err := cmp.Or(router.RequireLive(k.sandbox), k.requireOwnStep(step)); err != nil {
			return err
		}
		return k.spend(budget.Amounts{Requests: cost.Requests, BytesOut: cost.BytesOut, Sums: cost.Sums})
	})
	return err
}

// CountUnlimited adds up, from a host's journal, what has no limit and so was not spent in advance.
func (b *Broker) CountUnlimited(ctx context.Context, tx store.Tx, id string, entries []ledger.Entry) error {
	compiled, termsErr := b.Terms.Of(ctx, id)
	run, runErr := tx.Run(ctx, id)
	if err := cmp.Or(termsErr, runErr); err != nil {
		return err
	}
	limits := compiled.Limits(run.Raised)
	for _, entry := range entries {
		if entry.Kind != ledger.Use || entry.IsInbound() || entry.IsDriven() {
			continue
		}
		if limits.Requests == nil {
			run.Spent = run.Spent.Plus(budget.Amounts{Requests: 1})
		}
		if limits.BytesOut == nil {
			run.Spent = run.Spent.Plus(budget.Amounts{BytesOut: entry.BytesOut})
		}
	}
	return tx.UpdateRun(ctx, run)
}

// requireOwnStep accepts standing, or a step of this sandbox that holds.
func (k *books) requireOwnStep(id string) error {
	if id == "" {
		return nil
	}
	step, err := k.tx.Step(k.ctx, id)
	if err == nil && step.Sandbox != k.sandbox.ID() {
		err = fault.Unknown("step")
	}
	return cmp.Or(err, requireHolding(step))
}

func (k *books) requireBorrower() error {
	if k.step.Borrower == nil {
		return nil
	}
	return k.requireOwnStep(k.step.Borrower.Step)
}

// Hold files an escalation for a request that a gateway keeps waiting, and returns the loan once it is open.
// A command's requests under one rule share one escalation.
func (b *Broker) Hold(ctx context.Context, sandbox store.Sandbox, borrower grant.Borrower, needs capability.Capability) (store.Step, error) {
	caller := access.Inside(sandbox)
	step, err := b.decide(ctx, sandbox, func(k *books) error {
		live, err := k.tx.LiveSteps(ctx, k.run.ID, k.sandbox.ID())
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(live, func(loan store.Step) bool { return lends(loan, borrower, needs) }); at >= 0 {
			k.step = live[at]
			return nil
		}
		decision, request, err := k.terms.Hold(needs, k.run.State())
		k.begin(caller, request)
		k.step.Borrower = &borrower
		// The gateway records a request that is refused here, so it gets no second entry.
		if err = cmp.Or(err, k.requireRoom(caller), k.requireBorrower()); err != nil {
			return err
		}
		return k.answer(caller, request, nil, func(policy.Request, policy.State) (policy.Decision, error) { return decision, nil })
	})
	return b.awaitOpen(ctx, step, err)
}

func lends(loan store.Step, to grant.Borrower, needs capability.Capability) bool {
	if now := time.Now(); loan.Borrower == nil || *loan.Borrower != to || (!loan.Waits(now) && !loan.Holds(now)) {
		return false
	}
	beyond, err := capability.Uncovered([]capability.Capability{needs}, loan.Granted)
	return err == nil && len(beyond) == 0
}

func (b *Broker) awaitOpen(ctx context.Context, step store.Step, err error) (store.Step, error) {
	if err == nil {
		step, err = b.awaitDecision(ctx, step.ID, math.MaxInt64)
	}
	return step, cmp.Or(err, requireHolding(step))
}

// OpenFromInside opens a step for a sandbox's standing processes, and waits for any decision.
func (b *Broker) OpenFromInside(ctx context.Context, sandbox store.Sandbox, document []byte) (store.Step, error) {
	compiled, err := b.Terms.Of(ctx, sandbox.Run)
	if err != nil {
		return store.Step{}, err
	}
	if !compiled.Terms.Policy.StepsFromInside {
		return store.Step{}, fault.New(fault.NotPermitted, "the policy does not have steps_from_inside")
	}
	request, err := policy.ParseRequest(document)
	if err != nil {
		return store.Step{}, fault.New(fault.Invalid, "%v", err)
	}
	step, err := b.Open(ctx, access.Inside(sandbox), sandbox.ID(), request)
	return b.awaitOpen(ctx, step, err)
}

// RequireFromInside refuses a step that the sandbox's own processes did not ask for.
func (b *Broker) RequireFromInside(ctx context.Context, sandbox store.Sandbox, id string) error {
	caller := access.Inside(sandbox)
	step, _, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err == nil && (step.AskedBy != caller.ID || step.Borrower != nil) {
		return fault.Unknown("step")
	}
	return err
}
