package policy

import (
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Redecide gives the decision to grant once an escalation is approved. That
// escalation has been counted in s, and its raise has not. Everything is checked
// again, since the run may have changed while the request waited.
func (e *Engine) Redecide(r Request, approved Escalation, s State) (Decision, error) {
	position, found := e.approvedRule(&approved)
	if !found {
		return Decision{}, refusef(CodeEscalationDenied, "no rule lets this escalation be approved")
	}
	rule := &e.rules.list[position]
	p, err := e.replan(r, approved, rule, s)
	if err != nil {
		return Decision{}, err
	}
	approval := capability.NewIndex(approved.Beyond)
	p = p.cappedBy(approval, nil)
	unapproved, err := approval.Uncovered(p.beyond, nil)
	switch {
	case err != nil:
		return Decision{}, tooComplex(err)
	case len(unapproved) > 0:
		return Decision{}, &Refusal{Code: CodeEscalationRequired, Reason: "now beyond both the run's scope and the approval: " + summarize(unapproved) + e.failedCondition(p), Beyond: unapproved}
	case !isAtMost(p.raise, approved.Raise) || p.ttl > max(approved.TTL, time.Duration(e.budget.MaxTTL)):
		return Decision{}, refusef(CodeEscalationRequired, "the request needs more budget or time than was approved")
	}
	if err := e.requireStillDeciding(position, approved, p); err != nil {
		return Decision{}, err
	}
	if err := e.requireRoom(p, s); err != nil {
		return Decision{}, err
	}
	approved.Raise = p.raise
	return e.grant(p, rule, &approved), nil
}

func (e *Engine) replan(r Request, approved Escalation, rule *Rule, s State) (plan, error) {
	if !approved.Loan {
		return e.plan(r, s)
	}
	lent, err := canonicalGrants(r.Capabilities, MaxCapabilities)
	if err != nil {
		return plan{}, err
	}
	if !rule.Hold {
		return plan{}, refusef(CodeEscalationDenied, "the rule %s does not hold requests", rule.Name)
	}
	return e.planLoan(lent, rule, s), nil
}

func (e *Engine) approvedRule(approved *Escalation) (position int, found bool) {
	if approved == nil || approved.Verdict != Allow && approved.Verdict != Ask {
		return 0, false
	}
	position = slices.IndexFunc(e.rules.list, func(rule Rule) bool { return rule.Name == approved.Rule && rule.Decision != Deny })
	return position, position >= 0
}

// requireStillDeciding refuses an approval whose rule no longer matches, or now
// comes after one that denies or that asks someone else.
func (e *Engine) requireStillDeciding(position int, approved Escalation, p plan) error {
	rule := &e.rules.list[position]
	if shortfall := e.shortfall(rule, p); shortfall != "" {
		return refusef(CodeEscalationDenied, "the rule %s no longer matches: %s", rule.Name, shortfall)
	}
	p.beyond = approved.Beyond
	if denying := e.rules.denying(position, p.beyond, p.now); denying != nil {
		return refusef(CodeEscalationDenied, "the rule %s now denies this", denying.Name)
	}
	for _, asking := range e.rules.asking(position, p) {
		if !approved.isEnoughFor(asking) {
			return refusef(CodeEscalationDenied, "the rule %s now asks about this too", asking.Name)
		}
	}
	if approved.Loan {
		return nil
	}
	switch first, err := e.firstMatch(p); {
	case err != nil:
		return err
	case first < 0 || first > position:
		return refusef(CodeEscalationDenied, "the approval is outside the within of the rule %s", rule.Name)
	case first < position && e.rules.list[first].Decision != Allow:
		return refusef(CodeEscalationDenied, "the rule %s now decides in place of %s", e.rules.list[first].Name, rule.Name)
	}
	return nil
}

// Requalify returns what an open step keeps of what it was granted (its
// Authority.Allow) now that the run's labels have changed. approved is the
// step's escalation, if it had one. After an error the step keeps nothing.
func (e *Engine) Requalify(granted []capability.Capability, approved *Escalation, s State) (capability.Authority, error) {
	now := e.conditions.given(SortedSet(s.Labels), s.Metadata)
	var stillApproved []capability.Capability
	if position, found := e.approvedRule(approved); found &&
		now.holds(e.rules.list[position].When) && e.rules.denying(position, approved.Beyond, now) == nil {
		stillApproved = approved.Beyond
	}
	usable := e.qualifying(len(e.terms.Policy.Scope)+len(e.terms.Policy.EveryStep), now)
	if approved != nil && approved.Loan {
		usable = e.qualifying(0, now)
	}
	byApproval := capability.NewIndex(stillApproved)
	var kept []capability.Capability
	for _, c := range granted {
		parts, err := keptParts(c, e.granting.Index, usable, byApproval)
		if err != nil {
			return capability.Authority{}, tooComplex(err)
		}
		kept = append(kept, parts...)
	}
	return e.authority(kept, stillApproved), nil
}

// keptParts keeps all or none of a capability with a cap, since each part would be a fresh allowance.
func keptParts(c capability.Capability, entries *capability.Index, usable func(int) bool, approval *capability.Index) ([]capability.Capability, error) {
	whole := only(c)
	outside, err := entries.Uncovered(whole, usable)
	if err != nil {
		return nil, err
	}
	if lost, err := approval.Uncovered(outside, nil); err != nil || len(lost) == 0 {
		return whole, err
	}
	if c.IsLimited() {
		return nil, nil
	}
	inside, err := entries.Covered(whole, usable)
	if err != nil {
		return nil, err
	}
	approved, err := approval.Covered(outside, nil)
	return append(inside, approved...), err
}
