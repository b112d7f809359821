package learn

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// withTerms gives a capability the `when` and the labels under which it was granted.
// It splits one whose parts were granted under different conditions.
func withTerms(c capability.Capability, granting []policy.Entry, p policy.Policy) (entries []policy.Entry) {
	add := func(when string, parts ...capability.Capability) {
		for _, part := range parts {
			entries = append(entries, policy.Entry{Capability: part, When: when, Labels: labelsOf(part, p)})
		}
	}
	whole := []capability.Capability{c}
	always := slices.DeleteFunc(slices.Clone(granting), func(e policy.Entry) bool { return e.When != "" })
	conditional := outside(whole, capabilities(always))
	for _, e := range granting {
		if e.When != "" {
			add(e.When, covered(conditional, []policy.Entry{e})...)
		}
	}
	if len(entries) == 0 {
		add("", c)
	} else {
		add("", covered(whole, always)...)
	}
	return entries
}

// labelsOf goes by any overlap, as a grant does. A draft that dropped a label would be the wider for it.
func labelsOf(c capability.Capability, p policy.Policy) (labels []string) {
	for _, e := range slices.Concat(p.Scope, p.Standing, p.EveryStep) {
		if len(e.Labels) > 0 && capability.Overlaps(c, e.Capability) {
			labels = append(labels, e.Labels...)
		}
	}
	return policy.SortedSet(labels)
}

func isInside(part, whole capability.Capability) bool {
	beyond, err := capability.Uncovered([]capability.Capability{part}, []capability.Capability{whole})
	return err == nil && len(beyond) == 0
}

func covered(wanted []capability.Capability, entries []policy.Entry) []capability.Capability {
	index := capability.NewIndex(capabilities(entries))
	parts, _ := index.Covered(index.Inherit(wanted), nil) // the run compared the same
	return parts
}

func outside(wanted, others []capability.Capability) []capability.Capability {
	parts, _ := capability.Uncovered(wanted, others) // the run compared the same
	return parts
}

func capabilities(entries []policy.Entry) []capability.Capability {
	var list []capability.Capability
	for _, e := range entries {
		list = append(list, e.Capability)
	}
	return list
}
