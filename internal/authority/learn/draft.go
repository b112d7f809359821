package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Draft is a learned policy. Policy is what YAML parses to.
type Draft struct {
	YAML   string        `json:"yaml"`
	Policy policy.Policy `json:"policy"`
}

// line is an entry of the draft.
type line struct {
	policy.Entry
	comment string
}

// Draft writes the policy for the runs so far, of which there must be one.
func (l *Learner) Draft() (Draft, error) {
	var (
		text     writer
		reached  []capability.Capability
		maxShown = 10
	)
	text.comment("", fmt.Sprintf("Drafted by writ policy learn from %s. Read it before you use it.", summarize(l.runs, maxShown)))
	for _, note := range l.notes {
		text.comment("", note)
	}
	text.field("", "version", 1)
	for _, list := range []struct {
		name string
		*section
	}{{"scope", &l.scope}, {"standing", &l.standing}, {"every_step", &l.everyStep}} {
		for i, one := range l.lines(list.section) {
			text.item(list.name, i, one.Entry, one.comment)
			reached = append(reached, one.Capability)
		}
	}
	if l.stepsFromInside {
		text.field("", "steps_from_inside", true)
	}
	for i, c := range l.forbid {
		text.item("forbid", i, c, "")
	}
	rules := l.keptRules()
	for i, r := range rules {
		text.item("escalation", i, r, "")
		if r.Decision != policy.Deny {
			reached = append(reached, r.Within...)
		}
	}
	reached = capability.Authority{Allow: reached}.WithBrowsing().Allow
	l.writeBudget(&text, rules, reached)
	l.writeUpstreams(&text, reached)
	p, err := policy.Parse([]byte(text.String()))
	if err != nil {
		return Draft{}, fmt.Errorf("these runs do not fit one policy: in the draft, %w", err)
	}
	return Draft{text.String(), p}, nil
}

func (l *Learner) lines(list *section) []line {
	var lines []line
	for _, u := range list.list {
		var uses []line
		for _, k := range slices.Sorted(maps.Keys(u.uses)) {
			uses = append(uses, line{Entry: policy.Entry{Capability: u.uses[k], Labels: u.entry.Labels, When: u.entry.When}})
		}
		switch {
		case u.refusal != "" && !u.isAsked && len(uses) == 0, u.keptFor != "":
			lines = append(lines, line{u.entry, cmp.Or(u.keptFor, u.refusal)})
		case !history.IsRecorded(u.entry.Capability) && u.isAsked:
			lines = append(lines, line{Entry: u.entry})
		case u.entry.Type == capability.Robot:
			lines = append(lines, line{u.entry, "kept whole, since a ledger does not show where an arm moved"})
		case !history.IsRecorded(u.entry.Capability):
			lines = append(lines, line{u.entry, "kept whole, since a ledger does not show the use of files or root"})
		case u.isAsked && !l.options.Used:
			lines = append(lines, line{u.entry, unused(u.entry.Capability, merge(dropCovered(uses)))})
		case u.hadSession && len(uses) == 0:
			lines = append(lines, line{u.entry, "kept whole, since a session was opened and no tool was called"})
		default:
			lines = append(lines, uses...)
		}
	}
	return merge(dropCovered(lines))
}

// unused tells the author where steps asked for more than they used.
func unused(asked capability.Capability, uses []line) string {
	var (
		parts []capability.Capability
		names []string
	)
	for _, use := range uses {
		parts, names = append(parts, use.Capability), append(names, use.String())
	}
	switch {
	case len(uses) == 0:
		return "asked for, and never used"
	case len(outside([]capability.Capability{asked}, parts)) == 0:
		return ""
	}
	return fmt.Sprintf("asked for; used only as %.300s", summarize(names, 3))
}

func summarize(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func dropCovered(lines []line) []line {
	var list []capability.Capability
	for _, one := range lines {
		list = append(list, one.Capability)
	}
	index, dropped := capability.NewIndex(list), map[int]bool{}
	var kept []line
	for i, one := range slices.Backward(lines) {
		beyond, err := index.Uncovered(list[i:i+1], func(j int) bool {
			other := lines[j]
			return j != i && !dropped[j] && !other.IsLimited() && other.When == one.When && slices.Equal(other.Labels, one.Labels)
		})
		if dropped[i] = err == nil && len(beyond) == 0; !dropped[i] {
			kept = append(kept, one)
		}
	}
	slices.Reverse(kept)
	return kept
}

// merge joins entries that differ only in their paths, and then those that differ only in their methods or tools.
func merge(lines []line) []line {
	lines = mergeBy(lines, capability.HTTP, capability.MaxPaths, func(one *line) *[]string { return &one.Paths })
	lines = mergeBy(lines, capability.MCP, capability.MaxTools, func(one *line) *[]string { return &one.Tools })
	return mergeBy(mergeDrivers(lines), capability.HTTP, capability.MaxMethods, func(one *line) *[]string { return &one.Methods })
}

func mergeBy(lines []line, kind capability.Type, most int, field func(*line) *[]string) []line {
	var merged []line
	positions := map[string]int{}
	for _, one := range lines {
		rest := one
		*field(&rest) = nil
		k := key(rest.Entry) + one.comment
		if i, found := positions[k]; found && one.Type == kind && len(*field(&one)) > 0 && !one.IsLimited() && len(*field(&merged[i]))+len(*field(&one)) <= most {
			*field(&merged[i]) = slices.Concat(*field(&merged[i]), *field(&one))
			continue
		}
		positions[k], merged = len(merged), append(merged, one)
	}
	return merged
}

// keptRules are those that decided something, cut to what they were asked for. Rules that deny stay with them.
func (l *Learner) keptRules() []policy.Rule {
	if !slices.ContainsFunc(l.rules, func(r *rule) bool { return r.decided }) {
		return nil
	}
	var kept []policy.Rule
	for _, r := range l.rules {
		cut := r.Rule
		if cut.PendingTimeout == policy.Duration(policy.DefaultPendingTimeout) {
			cut.PendingTimeout = 0
		}
		if r.Decision != policy.Deny && !r.Hold && !slices.ContainsFunc(r.Within, capability.Capability.IsLimited) {
			cut.Within = r.beyond
		}
		if r.decided || r.Decision == policy.Deny {
			kept = append(kept, cut)
		}
	}
	return kept
}

func (l *Learner) writeBudget(text *writer, rules []policy.Rule, reached []capability.Capability) {
	b, index := *l.budget, capability.NewIndex(reached)
	b.Sums = slices.DeleteFunc(slices.Clone(b.Sums), func(sum policy.SumLimit) bool {
		isRaised := slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Budget.Sums[sum.Name] > 0 })
		return !isRaised && len(index.Overlapping([]capability.Capability{history.Reach(sum.Pattern())})) == 0
	})
	if b.BytesOut != nil {
		text.comment("", "bytes_out is up to twice what was recorded, which leaves out WebSockets and uploads of unknown length.")
	}
	text.field("", "budget", b)
}

func (l *Learner) writeUpstreams(text *writer, reached []capability.Capability) {
	hosts := slices.DeleteFunc(slices.Sorted(maps.Keys(l.upstreams)), func(host string) bool {
		return !slices.ContainsFunc(reached, func(c capability.Capability) bool { return capability.MatchHost(c.Host, host) })
	})
	if len(hosts) > 0 {
		text.WriteString("upstreams:\n")
	}
	for _, host := range hosts {
		text.field("  ", host, l.upstreams[host])
	}
}
