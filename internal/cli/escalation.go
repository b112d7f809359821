package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

// describeEscalation shows what approval would grant. The agent's words come first, behind a margin,
// so that they can neither pass for Writ's nor push Writ's off the screen.
func describeEscalation(out *display.Printer, step client.Step, columns int) {
	e := cmp.Or(step.Escalation, &client.Escalation{})
	fact := func(label, text string) {
		out.Wrapped(fmt.Sprintf("  %-10s ", label), strings.Repeat(" ", 15), text, columns)
	}
	quote := func(text string) { out.Wrapped("  | ", "  | ", text, columns) }
	if e.Held {
		out.Linef("The gateway holds a request that the agent made:")
	} else {
		out.Linef("In the agent's own words, which nobody has checked:")
	}
	quote("name: " + step.Name)
	quote("reason: " + e.Reason)
	out.Linef("Step %s of run %s:", step.ID, step.Run)
	fact("asked by", e.RequestedBy)
	fact("rule", e.Rule)
	if len(e.Approvers) > 0 {
		fact("approvers", strings.Join(e.Approvers, ", "))
	}
	if step.State == statePending {
		fact("waits", "until "+display.Time(step.ExpiresAt))
	}
	for _, c := range e.Beyond {
		fact("beyond", fromAPI(c).String())
		for _, line := range advice.Meaning(fromAPI(c)) {
			fact("", line)
		}
	}
	if raise := amounts(e.Raise); raise != "" {
		fact("raise", raise+", for the rest of the run")
	}
	lasts := time.Duration(e.TTLSeconds * float64(time.Second)).String()
	if e.Held {
		lasts += ", for the whole command that made the request"
	}
	fact("lasts", lasts)
	if len(e.Beyond) > 1 {
		fact("in all", fmt.Sprintf("%d capabilities beyond the scope", len(e.Beyond)))
	}
}

// summary is what a step asks for, in a cell of a table.
func summary(e *client.Escalation) string {
	const longest = 100
	if e == nil {
		return ""
	}
	parts := convertAll(e.Beyond, func(c client.Capability) string { return fromAPI(c).String() })
	if raise := amounts(e.Raise); raise != "" {
		parts = append(parts, "more "+raise)
	}
	text := []rune(strings.Join(parts, "; "))
	if len(text) > longest {
		return string(text[:longest]) + "... (cut short)"
	}
	return string(text)
}

// amounts spells them as --more does.
func amounts(a client.Amounts) string {
	var parts []string
	for i, count := range []int64{a.Steps, a.Requests, a.BytesOut, a.Escalations} {
		if count != 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", counters[i], count))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Sums)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, a.Sums[name]))
	}
	return strings.Join(parts, ",")
}

// counters are the budgets that every run has.
var counters = []string{"steps", "requests", "bytes_out", "escalations"}
