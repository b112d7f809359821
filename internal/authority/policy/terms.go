package policy

import (
	"cmp"
	"reflect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Terms are what a run lives under. Narrow makes them.
type Terms struct {
	Policy Policy                   `json:"policy"`
	Scope  *[]capability.Capability `json:"scope,omitempty"` // the run's own, if it declared one
	MaxTTL Duration                 `json:"max_ttl,omitzero"`
	// Budget holds the other limits that the run declared, with whole sums. Engine.Limits has all that apply.
	Budget Budget `json:"budget,omitzero"`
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
		beyond, err := capability.NewIndex(capabilitiesOf(p.entries())).Uncovered(scope, nil)
		if err != nil {
			return Terms{}, tooComplex(err)
		}
		if len(beyond) > 0 {
			return Terms{}, &Refusal{Code: CodeEscalationRequired, Reason: "beyond the policy: " + summarize(beyond), Beyond: beyond}
		}
		terms.Scope = &scope
	}
	if r.Budget != nil {
		own, err := r.Budget.inside(p.Budget.withDefaults())
		if err != nil {
			return Terms{}, err
		}
		terms.MaxTTL = cmp.Or(own.MaxTTL, terms.MaxTTL)
		own.MaxTTL = 0
		terms.Budget = own
	}
	return terms, nil
}

// inside checks a run's budget against its policy's, and returns it with whole sums.
func (b Budget) inside(outer Budget) (Budget, error) {
	if b.MaxTTL != 0 && b.MaxTTL < Duration(shortestTTL) {
		return Budget{}, refusef(CodeInvalid, "budget.max_ttl must be at least %s", shortestTTL)
	}
	if b.MaxTTL > outer.MaxTTL {
		return Budget{}, refusef(CodeBudgetExhausted, "budget.max_ttl %s is over the policy's %s", b.MaxTTL, outer.MaxTTL)
	}
	for i, own := range b.counters() {
		switch most := outer.counters()[i].limit; {
		case own.limit == nil:
		case *own.limit < 0:
			return Budget{}, refusef(CodeInvalid, "budget.%s must not be negative", own.name)
		case most != nil && *own.limit > *most:
			return Budget{}, refusef(CodeBudgetExhausted, "budget.%s %d is over the policy's %d", own.name, *own.limit, *most)
		}
	}
	if len(b.Sums) > MaxSums {
		return Budget{}, refusef(CodeInvalid, "budget.sums has %d entries; the limit is %d", len(b.Sums), MaxSums)
	}
	declared := b.Sums
	b.Sums = nil
	for _, sum := range declared {
		if _, repeated := b.sum(sum.Name); repeated || sum.Max < 0 {
			return Budget{}, refusef(CodeInvalid, "budget.sums: %.80q is given twice, or is negative", sum.Name)
		}
		whole, err := sum.inside(outer)
		if err != nil {
			return Budget{}, err
		}
		b.Sums = append(b.Sums, whole)
	}
	return b, nil
}

func (s SumLimit) inside(outer Budget) (SumLimit, error) {
	existing, exists := outer.sum(s.Name)
	switch {
	case !exists && s.isOnlyName():
		return s, refusef(CodeInvalid, "budget.sums: the policy has no sum named %.80q", s.Name)
	case s.isOnlyName():
		s.Sum = existing.Sum
	}
	var err error
	switch s.Sum, err = s.Canonical(); {
	case err != nil:
		return s, refusef(CodeInvalid, "budget.sums: %v", err)
	case exists && !reflect.DeepEqual(s.Sum, existing.Sum):
		return s, refusef(CodeInvalid, "budget.sums: the policy says what %s counts, so give only name and max", s.Name)
	case exists && s.Max > existing.Max:
		return s, refusef(CodeBudgetExhausted, "budget.sums: %s %s is over the policy's %s", s.Name, s.Max, existing.Max)
	}
	return s, nil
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
