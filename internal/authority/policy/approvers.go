package policy

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// asking returns the rules before the given one that ask about some of a plan. They still have
// a say, or a request could get past a narrow rule's approvers by asking for more than it covers.
func (x ruleIndex) asking(before int, p plan) (rules []*Rule) {
	for _, entry := range x.within.Overlapping(p.beyond) {
		rule, within := &x.list[x.owners[entry]], x.within.list[entry]
		touches := func(c capability.Capability) bool {
			return !capability.ArgumentsExclude(c, within) && capability.Overlaps(c, within)
		}
		if x.owners[entry] < before && rule.Decision == Ask && p.now.mayHold(rule.When) && slices.ContainsFunc(p.beyond, touches) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// commonApprovers returns those who may decide under every rule, or nil if anyone may.
func commonApprovers(rules []*Rule) (names []string, exist bool) {
	for _, rule := range rules {
		if names == nil {
			names = slices.Clone(rule.Approvers)
		} else if names = slices.DeleteFunc(names, func(name string) bool { return !rule.letsDecide(name) }); len(names) == 0 {
			return nil, false
		}
	}
	return names, true
}

func (r Rule) letsDecide(name string) bool {
	return len(r.Approvers) == 0 || slices.Contains(r.Approvers, name)
}

// isEnoughFor reports whether whoever may have decided the escalation could also decide under a rule that asks.
func (x Escalation) isEnoughFor(rule *Rule) bool {
	isOutsider := func(name string) bool { return !rule.letsDecide(name) }
	return x.Verdict == Ask && (len(rule.Approvers) == 0 || len(x.Approvers) > 0 && !slices.ContainsFunc(x.Approvers, isOutsider))
}
