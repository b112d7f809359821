package policy

import (
	"regexp"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// MaxLabels is the most labels on one entry.
const MaxLabels = 16

// Entry is a capability of scope, standing or every_step.
type Entry struct {
	capability.Capability
	Labels []string `json:"labels,omitempty"` // put on the run by any grant that overlaps the entry
	When   string   `json:"when,omitempty"`   // CEL; the entry grants nothing while it is false
}

// plainName is the form of a label and of a rule's name.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,99}$`)

const plainNameForm = "a name of up to 100 letters, digits and . _ : / -, starting with a letter or digit"

// Entries returns capabilities as entries with no labels and no condition.
func Entries(list []capability.Capability) []Entry {
	var entries []Entry
	for _, c := range list {
		entries = append(entries, Entry{Capability: c})
	}
	return entries
}

func capabilitiesOf(entries []Entry) []capability.Capability {
	var list []capability.Capability
	for _, entry := range entries {
		list = append(list, entry.Capability)
	}
	return list
}

func (p Policy) entries() []Entry { return slices.Concat(p.Scope, p.EveryStep, p.Standing) }

func decodeEntries(n *document.Node, compiled conditions) []Entry {
	return decodeExpanding(n, MaxRules, func(item *document.Node) []Entry {
		entries := Entries(decodeItem(item, capability.Capability.Canonical, "labels", "when"))
		labels := SortedSet(decodeList(item.Get("labels"), MaxLabels, func(label *document.Node) string {
			return decodeMatching(label, plainName, plainNameForm)
		}))
		when := compiled.decode(item.Get("when"))
		for i := range entries {
			entries[i].Labels, entries[i].When = labels, when
		}
		return entries
	})
}

func isIrrevocable(c capability.Capability) bool {
	return c.Type == capability.FS || c.Type == capability.Root
}

func refuseIrrevocableConditions(standing *document.Node) {
	for _, item := range standing.Items(MaxRules) {
		if when := item.Get("when"); when.Given() && slices.ContainsFunc(decodeItem(item, capability.Capability.Canonical, "labels", "when"), isIrrevocable) {
			when.Failf("a running process cannot lose fs or root, so in standing they take no when")
		}
	}
}

// SortedSet returns a new list of all the names, or nil if there is none. It is the form of a run's labels.
func SortedSet(lists ...[]string) []string {
	names := slices.Concat(lists...)
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return slices.Compact(names)
}
