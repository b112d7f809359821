package policy

import (
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Terms are what a run lives under. Narrow makes them.
type Terms struct {
	Policy Policy                   `json:"policy"`
	Scope  *[]capability.Capability `json:"scope,omitempty"` // the run's own, if it declared one
	MaxTTL Duration                 `json:"max_ttl,omitzero"`
}

// Decision is a granted step.
type Decision struct {
	Authority capability.Authority
	TTL       time.Duration
}

// Narrow returns the terms of a run, or a *Refusal if the request would widen the policy.
func (p Policy) Narrow(r RunRequest) (Terms, error) {
	terms := Terms{Policy: p, MaxTTL: p.Budget.withDefaults().MaxTTL}
	if r.Scope != nil {
		scope, err := canonicalGrants(*r.Scope, MaxRules)
		if err != nil {
			return Terms{}, err
		}
		// A run's scope cuts standing and every_step too, so it must be able to
		// name them. Decide still holds steps to the policy's scope.
		if err := requireCovered("the policy", scope, slices.Concat(p.Scope, p.Standing, p.EveryStep)); err != nil {
			return Terms{}, err
		}
		terms.Scope = &scope
	}
	if r.Budget != nil && r.Budget.MaxTTL != 0 {
		if r.Budget.MaxTTL < Duration(shortestTTL) {
			return Terms{}, refusef(CodeInvalid, "max_ttl must be at least %s", shortestTTL)
		}
		if r.Budget.MaxTTL > terms.MaxTTL {
			return Terms{}, refusef(CodeBudgetExhausted, "max_ttl %s is over the policy's %s", r.Budget.MaxTTL, terms.MaxTTL)
		}
		terms.MaxTTL = r.Budget.MaxTTL
	}
	return terms, nil
}

// Standing returns what the run's processes hold outside any step.
func (t Terms) Standing() capability.Authority { return t.authority(t.Policy.Standing) }

// Decide grants a request whole, with every_step added, or returns a *Refusal.
func (t Terms) Decide(r Request) (Decision, error) {
	wanted, err := canonicalGrants(r.Capabilities, MaxCapabilities)
	if err != nil {
		return Decision{}, err
	}
	if r.adoptsBeyondNetwork() {
		return Decision{}, refusef(CodeInvalid, adoptIsNetworkOnly)
	}
	if err := requireNotForbidden(wanted, t.Policy.Forbid); err != nil {
		return Decision{}, err
	}
	scopes := [][]capability.Capability{t.Policy.Scope}
	if t.Scope != nil {
		scopes = append(scopes, *t.Scope)
	}
	if err := requireCovered("the run's scope", wanted, scopes...); err != nil {
		return Decision{}, err
	}
	ttl, err := t.ttl(r.TTLSeconds)
	if err != nil {
		return Decision{}, err
	}
	return Decision{Authority: t.authority(slices.Concat(wanted, t.Policy.EveryStep)), TTL: ttl}, nil
}

func (t Terms) authority(allow []capability.Capability) capability.Authority {
	return capability.Authority{Allow: allow, Within: t.Scope, Forbid: t.Policy.Forbid}
}

func (t Terms) ttl(seconds int) (time.Duration, error) {
	limit := time.Duration(t.MaxTTL)
	switch {
	case seconds < 0:
		return 0, refusef(CodeInvalid, "ttl_seconds must be positive")
	case seconds == 0:
		return min(limit, DefaultTTL), nil
	case seconds > int(limit/time.Second):
		return 0, refusef(CodeBudgetExhausted, "ttl_seconds %d is over the run's max_ttl of %s", seconds, limit)
	}
	return time.Duration(seconds) * time.Second, nil
}

// canonicalGrants makes a request that was built in code as safe to compare as
// a parsed one. The result is never nil.
func canonicalGrants(list []capability.Capability, limit int) ([]capability.Capability, error) {
	if len(list) > limit {
		return nil, refusef(CodeTooComplex, "%d capabilities are over the limit of %d", len(list), limit)
	}
	canonical := make([]capability.Capability, len(list))
	for i, c := range list {
		var err error
		if canonical[i], err = c.Canonical(); err != nil {
			return nil, refusef(CodeInvalid, "capabilities[%d].%v", i, err)
		}
	}
	return canonical, nil
}

func requireNotForbidden(wanted, forbid []capability.Capability) error {
	forbidden, err := capability.WhollyForbidden(wanted, forbid)
	if err != nil {
		return refusef(CodeTooComplex, "%v", err)
	}
	if len(forbidden) > 0 {
		return refusef(CodeForbidden, "the policy forbids %s", summarize(forbidden))
	}
	return nil
}

func requireCovered(bound string, wanted []capability.Capability, scopes ...[]capability.Capability) error {
	beyond, err := capability.Uncovered(wanted, scopes...)
	if err != nil {
		return refusef(CodeTooComplex, "%v", err)
	}
	if len(beyond) > 0 {
		return &Refusal{Code: CodeEscalationRequired, Reason: "beyond " + bound + ": " + summarize(beyond), Beyond: beyond}
	}
	return nil
}
