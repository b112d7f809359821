package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// escalate records that k.step goes beyond its run's terms, and acts on the rule's verdict.
func (k *books) escalate(caller access.Caller, decision policy.Decision, asked json.RawMessage) error {
	if err := k.spend(budget.Amounts{Escalations: 1}); err != nil {
		return err
	}
	beyond, renewing := *decision.Escalation, k.step.State == store.StepOpen
	k.step.Escalation = &store.Escalation{Asked: beyond, TTL: decision.TTL, RequestedBy: caller.Name, Principal: cmp.Or(caller.Parent, caller.ID)}
	entry := k.entry(ledger.EscalationRequested, caller.Name)
	entry.Request, entry.Capabilities, entry.TTLSeconds = asked, k.step.Request.Capabilities, decision.TTL.Seconds()
	entry.Rule, entry.Beyond, entry.Raise = beyond.Rule, beyond.Beyond, beyond.Raise
	if escalate := k.step.Request.Escalate; escalate != nil {
		entry.Reason = escalate.Reason
	}
	if !renewing {
		k.step.State, k.step.Granted = store.StepPending, decision.Authority.Allow
		k.step.ExpiresAt = entry.Time.Add(cmp.Or(beyond.PendingTimeout, policy.DefaultPendingTimeout))
	}
	if beyond.Verdict == policy.Ask {
		entry.ExpiresAt = k.step.ExpiresAt
	}
	switch err := k.record(entry); {
	case err != nil:
		return err
	case beyond.Verdict == policy.Ask:
		return k.tx.PutStep(k.ctx, k.step)
	case beyond.Verdict == policy.Allow:
		return k.approve(ledger.ByPolicy, decision, nil)
	}
	err := k.endStep(ledger.ByPolicy, beyond.Why)
	k.refusal = &fault.Error{Code: fault.EscalationDenied, Detail: beyond.Why, Needs: beyond.Beyond}
	return err
}

// approve grants k.step's escalation. If that is no longer possible, a pending step is denied.
func (k *books) approve(by string, decision policy.Decision, obstacle error) error {
	escalation, err := k.step.Escalation, obstacle
	if err == nil {
		approval := k.entry(ledger.EscalationDecided, by)
		approval.Decision, approval.Rule, approval.Raise = ledger.Approved, escalation.Asked.Rule, escalation.Asked.Raise
		escalation.DecidedBy, escalation.TTL = by, decision.TTL
		err = k.grant(escalation.RequestedBy, decision, nil, &approval)
	}
	refusal := fault.From(err)
	if refusal == nil || k.step.State != store.StepPending {
		return err
	}
	k.refusal = err
	return k.endStep(ledger.ByPolicy, refusal.Detail)
}

// Approve opens a pending step, for no longer than ttlSeconds unless that is zero.
func (b *Broker) Approve(ctx context.Context, caller access.Caller, id string, ttlSeconds int) (store.Step, error) {
	return b.judge(ctx, caller, id, func(k *books) error {
		escalation := k.step.Escalation
		if escalation.Principal == caller.ID {
			return fault.New(fault.NotPermitted, "nobody can approve their own request, or that of a run's key of theirs")
		}
		decision, err := k.terms.Redecide(k.step.Request, escalation.Asked, k.run.State())
		if ttlSeconds > 0 {
			decision.TTL = min(decision.TTL, time.Duration(ttlSeconds)*time.Second)
		}
		return k.approve(caller.Name, decision, cmp.Or(router.RequireLive(k.sandbox), k.requireBorrower(), err))
	})
}

// Deny refuses a pending step.
func (b *Broker) Deny(ctx context.Context, caller access.Caller, id, reason string) (store.Step, error) {
	return b.judge(ctx, caller, id, func(k *books) error { return k.endStep(caller.Name, reason) })
}

// judge lets the first of those who race decide.
func (b *Broker) judge(ctx context.Context, caller access.Caller, id string, verdict func(*books) error) (store.Step, error) {
	_, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToRead)
	if err = cmp.Or(err, caller.Require("decide escalations", access.Approver, access.Admin)); err != nil {
		return store.Step{}, err
	}
	return b.decide(ctx, sandbox, func(k *books) (err error) {
		if k.step, err = k.tx.Step(ctx, id); err != nil {
			return err
		}
		if !k.step.Waits(time.Now()) {
			return fault.New(fault.Conflict, "the step does not wait for a decision any more")
		}
		if named := k.step.Escalation.Asked.Approvers; len(named) > 0 && !slices.Contains(named, caller.Name) {
			return fault.New(fault.NotPermitted, "the rule names its approvers, and %q is not among them", caller.Name)
		}
		return verdict(k)
	})
}

// Pending lists the steps that wait, among those that the caller can see. If there is none, it waits that long for one.
func (b *Broker) Pending(ctx context.Context, caller access.Caller, wait time.Duration) (steps []store.Step, err error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err = b.Store.Await(waiting, func() (bool, error) {
		steps, err = b.Store.PendingSteps(ctx, new(caller.Visible()), time.Now())
		return len(steps) > 0 || wait == 0, err
	})
	return steps, err
}
