package policy

import (
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// automatic is an entry of standing or every_step, which is held without asking.
type automatic struct {
	capability.Capability
	when   string
	labels []string // that holding it puts on the run
}

func (e *Engine) automatics(entries []Entry) []automatic {
	var list []automatic
	for _, entry := range entries {
		if entry.Type.IsDriver() && e.terms.Scope != nil && !capability.Names(*e.terms.Scope, entry.Type) {
			continue // It would allow nothing, and yet get every step the driver.
		}
		var labels []string
		for _, i := range e.labelling.Overlapping(only(entry.Capability)) {
			if e.survivesOwnScope(entry.Capability, e.labelled[i].Capability) {
				labels = append(labels, e.labelled[i].Labels...)
			}
		}
		list = append(list, automatic{Capability: entry.Capability, when: entry.When, labels: SortedSet(labels)})
	}
	return list
}

// atOrigins returns the entry on every port of its hosts that have an origin of its type,
// since all their ports lead there. For many such hosts it keeps its own pattern.
func (e Entry) atOrigins(upstreams map[string]Upstream) []Entry {
	const most = 16
	scheme := "http"
	if e.Type == capability.TCP {
		scheme = "tcp"
	}
	var entries []Entry
	for host, upstream := range upstreams {
		if !strings.HasPrefix(upstream.Origin, scheme) {
			continue
		}
		there, reaches := e.OnEveryPort(host)
		if !reaches {
			continue
		}
		if len(entries) == most {
			e.Capability, _ = e.OnEveryPort("")
			return []Entry{e}
		}
		entries = append(entries, Entry{there, e.Labels, e.When})
	}
	return entries
}

// survivesOwnScope reports whether the run's scope may leave some of what a and b share.
// The gateway cannot tell a browser's actions apart, so any of them may be left by any other.
func (e *Engine) survivesOwnScope(a, b capability.Capability) bool {
	return e.ownScope == nil || a.Type == capability.Browser || slices.ContainsFunc(e.ownScope.Overlapping(only(a)), func(i int) bool {
		return capability.Overlaps((*e.terms.Scope)[i], b)
	})
}

// heldWithoutAsking is what qualifies of standing and of every_step.
type heldWithoutAsking struct{ standing, everyStep []capability.Capability }

// settle finds the run's labels once wanted is granted. Automatic entries both
// depend on labels and add to them, so it goes on until nothing changes: then
// every entry held qualifies, and every new label comes from something held.
func (e *Engine) settle(s State, wanted []capability.Capability, everyStep []automatic) (situation, heldWithoutAsking) {
	base := slices.Clone(s.Labels)
	for _, i := range e.labelling.Overlapping(wanted) {
		base = append(base, e.labelled[i].Labels...)
	}
	now := e.conditions.given(SortedSet(base), s.Metadata)
	candidates := slices.Concat(e.standing, everyStep)
	isHeld := make([]bool, len(candidates))
	// Entries first only join and then only leave, so that this ends.
	for _, joining := range []bool{true, false} {
		for changed := true; changed; {
			labels := slices.Clone(base)
			for i, candidate := range candidates {
				if isHeld[i] != joining {
					isHeld[i] = now.holds(candidate.when)
				}
				if isHeld[i] {
					labels = append(labels, candidate.labels...)
				}
			}
			labels = SortedSet(labels)
			if changed = !slices.Equal(labels, now.run.Labels); changed {
				now = e.conditions.given(labels, s.Metadata)
			}
		}
	}
	var held heldWithoutAsking
	for i, candidate := range candidates {
		switch {
		case !isHeld[i]:
		case i < len(e.standing):
			held.standing = append(held.standing, candidate.Capability)
		default:
			held.everyStep = append(held.everyStep, candidate.Capability)
		}
	}
	return now, held
}

// GivesLabels reports whether any grant could put a label on the run.
func (e *Engine) GivesLabels() bool { return len(e.labelled) > 0 }
