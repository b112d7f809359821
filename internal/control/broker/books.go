package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
)

// books are a run's and a sandbox's state, open in the one write transaction. That is why budgets are exact.
type books struct {
	*Broker
	ctx     context.Context
	tx      store.Tx
	terms   *terms.Compiled
	run     store.Run
	sandbox store.Sandbox
	step    store.Step

	// held is set if the step has been granted, and refusal if a refusal has been recorded.
	held    *holding
	refusal error
}

// open runs change on the books of a sandbox, and commits them unless it fails.
func (b *Broker) open(ctx context.Context, sandbox store.Sandbox, change func(*books) error) (*books, error) {
	k := &books{Broker: b, ctx: ctx}
	var err error
	if k.terms, err = b.Terms.Of(ctx, sandbox.Run); err != nil {
		return k, err
	}
	return k, b.Store.Write(ctx, func(tx store.Tx) error {
		var runErr, sandboxErr error
		k.tx = tx
		k.run, runErr = tx.Run(ctx, sandbox.Run)
		k.sandbox, sandboxErr = tx.Sandbox(ctx, sandbox.ID())
		if err := cmp.Or(runErr, sandboxErr); err != nil {
			return err
		}
		if err := change(k); err != nil {
			return err
		}
		return tx.UpdateRun(ctx, k.run)
	})
}

// decide is open for a change that answers a step's request. It hands a grant to the host.
func (b *Broker) decide(ctx context.Context, sandbox store.Sandbox, change func(*books) error) (store.Step, error) {
	k, err := b.open(ctx, sandbox, change)

	if err = cmp.Or(err, k.refusal); err != nil || k.held == nil {
		return k.step, err
	}
	// From here the ledger says that the step is open, so it is seen through even if the caller leaves.
	ctx = context.WithoutCancel(ctx)
	if len(k.run.Labels) > 0 {
		// Others must have lost what the labels cost them before this step can read what they stand for.
		err = b.Requalify(ctx, k.run.ID)
	}
	if err == nil {
		err = b.deliver(ctx, k.sandbox, k.step.ID, *k.held)
	}
	if err != nil {
		// The ledger must not show more than is so. If this fails too, the step ends at its deadline.
		reason := "the sandbox did not take it"
		if known := fault.From(err); known != nil {
			reason += ": " + known.Detail
		}
		_, _ = b.end(ctx, k.sandbox, k.step, "", reason)
	}
	return k.step, err
}

func (k *books) begin(caller access.Caller, request policy.Request) {
	k.step = store.Step{ID: ids.New("stp"), Sandbox: k.sandbox.ID(), Run: k.run.ID, AskedBy: caller.ID, Request: request, CreatedAt: store.Now()}
}

func (k *books) requireRoom(caller access.Caller) error {
	live, err := k.tx.LiveSteps(k.ctx, k.run.ID, k.sandbox.ID())
	if err = cmp.Or(err, router.RequireLive(k.sandbox)); err == nil && len(live) >= MaxLiveSteps {
		return fault.New(fault.LimitExceeded, "the sandbox has %d steps open or pending, which is the limit", MaxLiveSteps)
	}
	if err == nil && k.sandbox.State.Resident() && fleet.IsFenced(k.ctx, k.tx.Reader, k.sandbox.Route.Worker) {
		return fault.New(fault.Unavailable, "the sandbox's worker has gone silent")
	}
	if err == nil && caller.ID != k.sandbox.ID() {
		// Revoking a key revokes its steps, so none may be added for one that has just gone.
		if _, err = k.tx.APIKey(k.ctx, caller.ID); errors.Is(err, store.ErrNotFound) {
			return fault.New(fault.Unauthenticated, "the key has been removed")
		}
	}
	return err
}

func (k *books) entry(kind ledger.Kind, by string) ledger.Entry {
	entry := ledger.Entry{Kind: kind, Time: store.Now(), By: by, Sandbox: k.sandbox.ID(), Step: k.step.ID, Name: k.step.Request.Step, Adopt: k.step.Request.Adopt}
	if k.step.Borrower != nil {
		entry.Command = k.step.Borrower.Command
	}
	return entry
}

func (k *books) record(entries ...ledger.Entry) error {
	return k.tx.Append(k.ctx, k.run.ID, entries...)
}

func (k *books) spend(cost budget.Amounts) (err error) {
	k.run.Spent, err = k.terms.Limits(k.run.Raised).Spend(k.run.Spent, cost)
	return err
}

// answer decides on a request for k.step, which is new or open, unless an obstacle refuses it first.
func (k *books) answer(caller access.Caller, request policy.Request, obstacle error, decide func(policy.Request, policy.State) (policy.Decision, error)) error {
	asked, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var decision policy.Decision
	if err = obstacle; err == nil {
		decision, err = decide(request, k.run.State())
	}
	switch {
	case err != nil:
	case decision.Escalation == nil:
		k.step.Escalation = nil
		err = k.grant(caller.Name, decision, asked, nil)
	case k.step.State == store.StepOpen && decision.Escalation.Verdict != policy.Allow:
		err = fault.New(fault.EscalationRequired, "renewing the step is a new escalation, which no rule allows by itself; ask for a new step")
	default:
		err = k.escalate(caller, decision, asked)
	}
	refusal := fault.From(err)
	if refusal == nil {
		return err
	}
	entry := k.entry(ledger.StepRefused, caller.Name)
	entry.Request, entry.Capabilities, entry.TTLSeconds = asked, request.Capabilities, float64(request.TTLSeconds)
	entry.Code, entry.Reason, entry.Beyond = string(refusal.Code), refusal.Detail, refusal.Needs
	if k.refusal = err; k.step.State == "" {
		entry.Step = ""
	}
	return k.record(entry)
}

// grant opens or renews k.step. If it returns a fault it has changed nothing.
// approval is the entry of the escalation that allows it, if it needs one.
func (k *books) grant(by string, decision policy.Decision, asked json.RawMessage, approval *ledger.Entry) error {
	entry := k.entry(ledger.StepGranted, by)
	step, run := k.step, k.run
	if step.State == store.StepOpen && !SameView(step.Granted, decision.Authority.Allow) {
		return fault.New(fault.Conflict, "a renewal would now give the step other files, or change its root, and a running step cannot; ask for a new step")
	}
	if err := k.requireFreeDrivers(decision.Authority.Allow); err != nil {
		return err
	}
	step.Granted, step.ExpiresAt, step.LabelsApplied = decision.Authority.Allow, entry.Time.Add(decision.TTL), len(decision.Labels)
	// A host that never hears of a renewal keeps the deadline that it has, so the ledger must not show an earlier one.
	if step.State == store.StepOpen && step.ExpiresAt.Before(k.step.ExpiresAt) {
		step.ExpiresAt = k.step.ExpiresAt
	}
	step.Revision++
	held, err := k.hold(k.ctx, k.sandbox, k.terms, step, decision.Authority)
	if err = cmp.Or(err, k.addArms(&held)); err != nil {
		return err
	}
	var entries []ledger.Entry
	if approval != nil {
		k.run.Raised, approval.ExpiresAt = k.run.Raised.Plus(approval.Raise), step.ExpiresAt
		entries = append(entries, *approval)
	}
	if err := k.spend(budget.Amounts{Steps: 1}); err != nil {
		k.run = run
		return err
	}
	if !slices.Equal(k.run.Labels, decision.Labels) {
		labelled := k.entry(ledger.RunLabelled, "")
		k.run.Labels, labelled.Labels = decision.Labels, decision.Labels
		entries = append(entries, labelled)
	}
	if step.State == store.StepOpen {
		// What it held before is still with its host until this has arrived.
		entry.Kind, step.LabelsApplied = ledger.StepRenewed, k.step.LabelsApplied
	}
	step.State = store.StepOpen
	k.step, k.held = step, &held
	if entry.Capabilities, entry.Request = step.Granted, asked; k.sandbox.State.Resident() {
		entry.Execution = &k.sandbox.Route
	}
	entry.TTLSeconds, entry.ExpiresAt = decision.TTL.Seconds(), step.ExpiresAt
	for _, arm := range held.arms {
		err = cmp.Or(err, k.tx.PutArm(k.ctx, arm))
	}
	return cmp.Or(err, k.tx.PutStep(k.ctx, step), k.record(append(entries, entry)...))
}

func (k *books) endStep(by, reason string) error {
	return k.tx.EndStep(k.ctx, &k.step, time.Now(), by, reason)
}
