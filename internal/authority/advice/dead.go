package advice

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// covers says no to what is too complex to compare.
func covers(index *capability.Index, wanted []capability.Capability, usable func(int) bool) bool {
	beyond, err := index.Uncovered(wanted, usable)
	return err == nil && len(beyond) == 0
}

func isEmpty(c capability.Capability) bool { return covers(capability.NewIndex(nil), only(c), nil) }

func (r *review) deadEntries() {
	forbid := capability.NewIndex(r.Policy.Forbid)
	for _, list := range [][]entry{r.scope, r.standing, r.everyStep} {
		index, redundant := capability.NewIndex(capabilities(list)), map[int]bool{}
		// From the end, so that of two equal entries the later one is blamed.
		for i, e := range slices.Backward(list) {
			forbidden, _ := forbid.WhollyForbidden(only(e.Capability))
			by := -1
			standsIn := func(j int) bool {
				other := list[j]
				ok := other.place != e.place && !redundant[j] && (other.When == "" || other.When == e.When) &&
					!slices.ContainsFunc(e.Labels, func(label string) bool { return !slices.Contains(other.Labels, label) })
				if ok {
					by = j
				}
				return ok
			}
			switch {
			case isEmpty(e.Capability):
				r.warnf(e.place, "empty_entry", "%s has an empty list, so it grants nothing", e.Capability)
			case len(forbidden) > 0:
				r.warnf(e.place, "forbidden_entry", "%s is wholly inside forbid", e.Capability)
			case covers(index, only(e.Capability), standsIn):
				redundant[i] = true
				r.warnf(e.place, "covered_entry", "%s adds nothing to %s", e.Capability, list[by].place)
			}
		}
	}
}

func (r *review) deadRules() {
	scope := capability.NewIndex(capabilities(r.scope))
	for i, rule := range r.Policy.Escalation {
		place := r.rulePlace(i)
		earlier := slices.IndexFunc(r.Policy.Escalation[:i], func(first policy.Rule) bool { return r.shadows(first, rule) })
		switch {
		case r.Policy.Budget.Escalations != nil && *r.Policy.Budget.Escalations == 0:
			r.warnf(place, "idle_rule", "the rule %s never decides: the budget allows no escalation", rule.Name)
		case earlier >= 0 && rule.Decision == policy.Deny && r.Policy.Escalation[earlier].Decision != policy.Deny:
			r.warnf(place, "shadowed_rule", "the rule %s makes no exception to %s, at %s, which matches first: move it above", rule.Name, r.Policy.Escalation[earlier].Name, r.rulePlace(earlier))
		case earlier >= 0:
			r.warnf(place, "shadowed_rule", "the rule %s never decides: %s, at %s, matches first", rule.Name, r.Policy.Escalation[earlier].Name, r.rulePlace(earlier))
		case rule.Decision == policy.Deny && rule.Within == nil, r.extends(rule):
		case len(rule.Within) == 0:
			r.warnf(place, "idle_rule", "the rule %s has no within, budget or longer max_ttl, so it matches nothing", rule.Name)
		case rule.Decision != policy.Deny && r.forbidsAll(rule.Within):
			r.warnf(place, "forbidden_entry", "all that the rule %s is about is inside forbid, which no escalation passes", rule.Name)
		case !rule.Hold && covers(scope, rule.Within, func(j int) bool { return r.scope[j].When == "" }):
			r.warnf(place, "rule_inside_scope", "all that the rule %s is about is inside the scope, so a step gets it by asking", rule.Name)
		}
	}
}

func (r *review) longestUnder(rule policy.Rule) policy.Duration {
	return cmp.Or(rule.MaxTTL, r.Policy.Budget.MaxTTL)
}

// extends reports whether a rule also matches requests that are only for budget or time.
func (r *review) extends(rule policy.Rule) bool {
	return !rule.Budget.IsZero() || rule.MaxTTL > r.Policy.Budget.MaxTTL
}

func (r *review) shadows(first, later policy.Rule) bool {
	contains := func() bool { return covers(capability.NewIndex(first.Within), later.Within, nil) }
	switch {
	case first.When != "" && first.When != later.When:
		return false
	case first.Decision == policy.Deny:
		return first.Within == nil || len(later.Within) > 0 && !r.extends(later) && contains()
	case later.Decision == policy.Deny:
		// It still matches requests that go beyond the first rule, but the agent need not make those.
		return len(later.Within) > 0 && contains()
	}
	return r.longestUnder(first) >= r.longestUnder(later) && isAtMost(later.Budget, first.Budget) && contains()
}

func isAtMost(a, b budget.Amounts) bool {
	for name, amount := range a.Sums {
		if amount > b.Sums[name] {
			return false
		}
	}
	return a.Steps <= b.Steps && a.Requests <= b.Requests && a.BytesOut <= b.BytesOut
}

func (r *review) unreachedUpstreams() {
	checker := capability.Authority{Allow: r.obtainable, Forbid: r.Policy.Forbid}.Prepare()
	for _, host := range r.hosts() {
		if !checker.ReachesHTTP(host, capability.AnyPort) && !slices.ContainsFunc(r.obtainable, func(c capability.Capability) bool { return isTCPTo(c, host) }) {
			r.warnf(r.upstreamPlace(host), "unreached_upstream", "no entry or rule reaches %s, and an upstream grants nothing", host)
		}
	}
}

func isTCPTo(c capability.Capability, host string) bool {
	return c.Type == capability.TCP && capability.MatchHost(c.Host, host)
}

func (r *review) unreachedSums() {
	index := capability.NewIndex(r.obtainable)
	for i, sum := range r.Policy.Budget.Sums {
		if len(index.Overlapping(only(history.Reach(sum.Pattern())))) == 0 {
			r.warnf(r.sumPlace(i), "unreached_sum", "no entry or rule reaches %s, so the sum %s counts nothing", sum.Pattern(), sum.Name)
		}
	}
}

var labelTest = regexp.MustCompile(`["']([^"']*)["']\s+in\s+run\.labels`)

func (r *review) unsetLabels() {
	set := map[string]bool{}
	for _, e := range r.entries() {
		for _, label := range e.Labels {
			set[label] = true
		}
	}
	check := func(place Place, when string) {
		for _, match := range labelTest.FindAllStringSubmatch(when, -1) {
			if !set[match[1]] {
				r.warnf(place, "unset_label", "its when tests the label %q, which no entry sets", match[1])
			}
		}
	}
	for _, e := range r.entries() {
		check(e.place, e.When)
	}
	for i, rule := range r.Policy.Escalation {
		check(r.rulePlace(i), rule.When)
	}
}
