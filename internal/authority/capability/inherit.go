package capability

import (
	"cmp"
	"slices"
)

// Inherit gives each of wanted the limits that it leaves out and needs in order
// to be covered, so that a request need not repeat its scope's. A capability
// that spans entries with different limits gets the smallest.
func (x *Index) Inherit(wanted []Capability) []Capability { return x.InheritUsable(wanted, nil) }

// InheritUsable is Inherit from the entries that usable accepts, as in Uncovered.
func (x *Index) InheritUsable(wanted []Capability, usable func(entry int) bool) []Capability {
	if !x.limited {
		return wanted
	}
	m := x.compare(usable, newMeter())
	heirs := slices.Clone(wanted)
	// What is too complex inherits too little, and is then not covered.
	_, _ = selectParts(wanted, m.work, func(c *entry, p part) bool {
		if m.covers(c, p) {
			return false
		}
		for _, entries := range m.containing(c, p) {
			i := slices.IndexFunc(entries, func(e *entry) bool { return e.allowsLimitsOf(c.withLimitsOf(e.Capability)) && m.isUsable(e) })
			if i >= 0 {
				heir := &heirs[c.position]
				heir.MaxRequests = smaller(heir.MaxRequests, entries[i].MaxRequests)
				heir.MaxBytesOut = smaller(heir.MaxBytesOut, entries[i].MaxBytesOut)
			}
		}
		return false
	})
	return heirs
}

// withLimitsOf fills in the limits that c leaves out.
func (c Capability) withLimitsOf(other Capability) Capability {
	c.MaxRequests, c.MaxBytesOut = cmp.Or(c.MaxRequests, other.MaxRequests), cmp.Or(c.MaxBytesOut, other.MaxBytesOut)
	return c
}

func (c Capability) allowsLimitsOf(inner Capability) bool {
	return atMost(inner.MaxRequests, c.MaxRequests) && atMost(inner.MaxBytesOut, c.MaxBytesOut)
}

// atMost compares limits, of which nil is the largest.
func atMost(a, b *int64) bool { return b == nil || a != nil && *a <= *b }

func smaller(a, b *int64) *int64 {
	if atMost(a, b) {
		return a
	}
	return new(*b)
}
