package timeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func (t *timeline) escalationRequested(e ledger.Entry) {
	t.names[e.Step] = t.name(e)
	t.line(e, "step %q ESCALATES%s%s (%s)", t.name(e), labelled(", asked by ", e.By), labelled(", under rule ", e.Rule), e.Step)
	t.capabilities("beyond the scope:", e.Beyond)
	t.raise("asks for more:", e.Raise)
	if e.Command != "" { // The gateway asked, so the reason is not the agent's.
		t.detail("for a held request of the command %s", e.Command)
	} else if e.Reason != "" {
		t.detail("in the agent's words: %q", e.Reason)
	}
}

func (t *timeline) escalationDecided(e ledger.Entry) {
	decision, until := strings.ToUpper(e.Decision), ""
	if e.Decision == ledger.Approved && !e.ExpiresAt.IsZero() {
		until = ", until " + t.deadline(e)
	}
	t.line(e, "step %q %s%s%s%s%s", t.name(e), decision, labelled(" by ", e.By), labelled(" under rule ", e.Rule), until, explain(e.Action))
	if e.Decision == ledger.Approved {
		t.raise("raises the budget by", e.Raise)
	}
}

func (t *timeline) raise(verb string, a budget.Amounts) {
	var parts []string
	count := func(name string, n int64) {
		if n != 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", name, n))
		}
	}
	count("steps", a.Steps)
	count("requests", a.Requests)
	count("bytes_out", a.BytesOut)
	if parts = append(parts, sums(a.Sums)...); len(parts) > 0 {
		t.detail("%s %s", verb, strings.Join(parts, ","))
	}
}

func sums(values map[string]budget.Decimal) (parts []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, values[name]))
	}
	return parts
}

func (t *timeline) keeps(list []capability.Capability) {
	if len(list) == 0 {
		t.detail("keeps nothing")
	}
	t.capabilities("keeps", list)
}
