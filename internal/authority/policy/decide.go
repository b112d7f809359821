package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Decision is a step as it would be granted. With an Escalation it stands only
// if the verdict is Allow: after Ask, Redecide gives the one to grant, and after
// Deny it holds nothing.
type Decision struct {
	Authority  capability.Authority `json:"authority"`
	TTL        time.Duration        `json:"ttl,omitempty"`
	Labels     []string             `json:"labels,omitempty"`     // the run's after this grant, sorted
	Escalation *Escalation          `json:"escalation,omitempty"` // nil if none is needed
}

// plan is what granting a request would take.
type plan struct {
	wanted, everyStep []capability.Capability
	now               situation      // with the labels after the grant
	ttl               time.Duration  // 0 if the request names none
	caps              budget.Amounts // the max_requests and max_bytes_out that it names itself

	beyond []capability.Capability
	raise  budget.Amounts
	isLoan bool
}

// Decide grants a request whole, with every_step added, or returns a *Refusal.
// It checks that there is room in the budget; the caller spends a step for a
// grant, and an escalation whenever the decision has one.
func (e *Engine) Decide(r Request, s State) (Decision, error) {
	p, err := e.plan(r, s)
	if err != nil {
		return Decision{}, err
	}
	isLong := p.ttl > time.Duration(e.budget.MaxTTL)
	switch {
	case r.Escalate != nil:
	case len(p.beyond) > 0:
		return Decision{}, &Refusal{Code: CodeEscalationRequired, Reason: "beyond the run's scope: " + summarize(p.beyond) + cmp.Or(e.failedCondition(p), e.nearEnvelope(p)), Beyond: p.beyond}
	case isLong:
		return Decision{}, refusef(CodeBudgetExhausted, "ttl_seconds %d is over the run's max_ttl of %s", r.TTLSeconds, e.budget.MaxTTL)
	}
	if err := e.requireRoom(p, s); err != nil {
		return Decision{}, err
	}
	if len(p.beyond) == 0 && p.raise.IsZero() && !isLong {
		return e.grant(p, nil, nil), nil
	}
	if err := e.requireEscalationLeft(s); err != nil {
		return Decision{}, err
	}
	position, err := e.firstMatch(p)
	if err != nil {
		return Decision{}, err
	}
	if position >= 0 {
		p = p.cappedBy(e.rules.within.Index, e.rules.ownedBy(position))
	}
	return e.escalate(p, position, s)
}

func (e *Engine) plan(r Request, s State) (plan, error) {
	wanted, err := canonicalGrants(r.Capabilities, MaxCapabilities)
	if err != nil {
		return plan{}, err
	}
	switch {
	case r.adoptsBeyondNetwork():
		return plan{}, refusef(CodeInvalid, adoptIsNetworkOnly)
	case r.TTLSeconds < 0:
		return plan{}, refusef(CodeInvalid, "ttl_seconds must be positive")
	case r.TTLSeconds > int(longestTTL/time.Second):
		return plan{}, refusef(CodeBudgetExhausted, "ttl_seconds %d is over the run's max_ttl of %s, and over the %s that any rule can allow", r.TTLSeconds, e.budget.MaxTTL, longestTTL)
	}
	p := plan{caps: totalCaps(wanted), ttl: time.Duration(r.TTLSeconds) * time.Second}
	if r.Escalate != nil {
		if r.Escalate.Reason == "" || len(r.Escalate.Reason) > MaxReasonBytes {
			return plan{}, refusef(CodeInvalid, "escalate.reason must be 1 to %d bytes", MaxReasonBytes)
		}
		if p.raise, err = e.budget.effectiveRaise(r.Escalate.Budget); err != nil {
			return plan{}, err
		}
	}
	if err := e.requireNotForbidden(wanted); err != nil {
		return plan{}, err
	}
	now, held := e.settle(s, wanted, e.everyStep)
	p.now, p.everyStep = now, held.everyStep
	usable := e.qualifying(len(e.terms.Policy.Scope), now)
	p.wanted = e.granting.InheritUsable(wanted, usable)
	if e.ownScope != nil {
		p.wanted = e.ownScope.Inherit(p.wanted)
	}
	if p.beyond, err = e.beyondScope(p.wanted, usable); err != nil {
		return plan{}, tooComplex(err)
	}
	return p, e.granting.requireSharedCaps(p.wanted, usable)
}

func (e *Engine) requireNotForbidden(wanted []capability.Capability) error {
	forbidden, err := e.forbid.WhollyForbidden(wanted)
	if err != nil {
		return tooComplex(err)
	}
	if len(forbidden) > 0 {
		return refusef(CodeForbidden, "the policy forbids %s", summarize(forbidden))
	}
	return nil
}

// beyondScope returns the parts of wanted that are outside the policy's scope or the run's own.
func (e *Engine) beyondScope(wanted []capability.Capability, usable func(int) bool) ([]capability.Capability, error) {
	beyond, err := e.granting.Uncovered(wanted, usable)
	if err != nil || e.ownScope == nil {
		return beyond, err
	}
	if len(beyond) > 0 {
		if wanted, err = e.granting.Covered(wanted, usable); err != nil {
			return nil, err
		}
	}
	beyondOwn, err := e.ownScope.Uncovered(wanted, nil)
	return append(beyond, beyondOwn...), err
}

// failedCondition names, as the end of a sentence, a `when` that keeps part of a request out of scope.
func (e *Engine) failedCondition(p plan) string {
	for _, i := range e.granting.Overlapping(p.beyond) {
		if when := e.entries[i].When; i < len(e.terms.Policy.Scope) && !p.now.holds(when) {
			return " (" + p.now.explain(when) + ")"
		}
	}
	return ""
}

// requireRoom refuses a step that the budget, with the step's own raise, could not serve.
func (e *Engine) requireRoom(p plan, s State) error {
	cost := budget.Amounts{Steps: 1}
	if slices.ContainsFunc(p.wanted, capability.Capability.Sends) {
		cost.Requests, cost.BytesOut = max(p.caps.Requests, 1), max(p.caps.BytesOut, 1)
	}
	return e.requireFit(cost, s.Spent, s.Raised.Plus(p.raise))
}

func (e *Engine) requireEscalationLeft(s State) error {
	return e.requireFit(budget.Amounts{Escalations: 1}, s.Spent, s.Raised)
}

func (e *Engine) requireFit(cost, spent, raised budget.Amounts) error {
	if _, err := e.Limits(raised).Spend(spent, cost); err != nil {
		return refusef(CodeBudgetExhausted, "%v", err)
	}
	return nil
}

// grant takes the rule and the escalation that the plan goes ahead under, if any.
func (e *Engine) grant(p plan, rule *Rule, escalation *Escalation) Decision {
	return Decision{
		Authority:  e.authority(orNil(slices.Concat(p.wanted, p.everyStep)), p.beyond),
		TTL:        e.ttl(p, rule),
		Labels:     p.now.run.Labels,
		Escalation: escalation,
	}
}

// ttl fills in a TTL that was left out, with one that needs no escalation of its own.
func (e *Engine) ttl(p plan, rule *Rule) time.Duration {
	if p.ttl != 0 {
		return p.ttl
	}
	ttl := min(DefaultTTL, time.Duration(e.budget.MaxTTL))
	if rule != nil {
		return min(ttl, e.longestUnder(rule))
	}
	return ttl
}

func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}
