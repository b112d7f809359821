package history_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const labelling = `
scope: [{type: http, host: bank.test, methods: [GET], paths: ["/**"], labels: [private]}]
standing: [{type: http, host: docs.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}]
budget: {requests: 5}
escalation: [{name: people, within: [{type: root}], decision: ask, budget: {requests: 3}}]
`

// at gives a snapshot in a line, or the error.
func at(source history.Source, text string) string {
	moment, err := history.ParseMoment(text, time.UTC)
	if err != nil {
		return err.Error()
	}
	s, err := history.At(source, moment)
	if err != nil {
		return err.Error()
	}
	parts := append([]string{fmt.Sprint(*s.Left.Requests, " left")}, s.Labels...)
	for _, sandbox := range s.Sandboxes {
		parts = append(parts, fmt.Sprint("standing", sandbox.Standing))
	}
	for _, step := range s.Steps {
		parts = append(parts, fmt.Sprint(step.Number, step.Name, step.Capabilities))
	}
	for _, pending := range s.Pending {
		parts = append(parts, fmt.Sprint("pending", pending.Beyond))
	}
	return strings.Join(append(parts, s.Notes...), "; ")
}

func expectAt(t *testing.T, source history.Source, wants map[string]string) {
	t.Helper()
	for moment, want := range wants {
		if got := at(source, moment); got != want {
			t.Errorf("at %s:\n got %s\nwant %s", moment, got, want)
		}
	}
}

func TestAt(t *testing.T) {
	run := historytest.Start(t, labelling).Use("", "GET docs.test/a"). // 3
										Step("read", "GET bank.test/1").Use("read", "GET bank.test/1").Close("read"). // 4 to 8
										Ask(policy.Request{Step: "sudo", Capabilities: historytest.Allow(t, "root"), Escalate: &policy.Escalate{Reason: "why", Budget: budget.Amounts{Requests: 2}}})
	const (
		used    = "4 left; standing[GET docs.test/**]"
		reading = "3 left; private; standing[]; 1read[GET bank.test/1]"
		stale   = "; the export was made before this moment, and has nothing later than that"
	)
	expectAt(t, run.Export(), map[string]string{
		"#1":                        "5 left",
		"#2":                        "5 left; standing[GET docs.test/**]",
		"#3":                        used,
		"12:00:02":                  used,
		"12:00:02.000":              used,
		"2026-03-01 12:00:02":       used,
		"2026-03-01T12:00:02":       used,
		"2026-03-01T13:00:02+01:00": used,
		"step:1":                    "4 left; private; standing[]; 1read[GET bank.test/1]",
		"#7":                        reading,
		"#8":                        "3 left; private; standing[]",
		"#9":                        "3 left; private; standing[]; pending[root]",
		"step:2":                    "5 left; private; standing[]; 2sudo[root]",
		"12:01":                     "5 left; private; standing[]; 2sudo[root]" + stale,
		"12:01:10":                  "5 left; private; standing[]" + stale,
		"00:30:00":                  "5 left; private; standing[]" + stale,
		"11:59:59":                  "the run had not begun: it started at 2026-03-01T12:00:00Z",
		"step:3":                    "there is no step 3: the run was granted 2",
		"#12":                       "there is no such entry: the ledger has 11",
	})
}

func TestAtCountsAUseThatReachedTheLedgerLate(t *testing.T) {
	run := historytest.Start(t, labelling).Step("a").
		Add(ledger.Entry{Kind: ledger.Use, Time: historytest.Noon.Add(1500 * time.Millisecond), Action: historytest.Action(t, "GET docs.test/a")})
	expectAt(t, run.Export(), map[string]string{
		"step:1": "4 left; standing[GET docs.test/**]; 1a[]",
		"#4":     "4 left; standing[GET docs.test/**]",
	})
}

func TestAtFollowsRenewalsAndEndings(t *testing.T) {
	renewed := ledger.Entry{Kind: ledger.StepRenewed, Step: "a", Capabilities: historytest.Allow(t, "root"), ExpiresAt: historytest.Noon.Add(time.Hour)}
	for kind, want := range map[ledger.Kind]string{
		ledger.Use:            "4 left; standing[GET docs.test/**]; 1a[root]",
		ledger.StepNarrowed:   "5 left; standing[GET docs.test/**]; 1a[]",
		ledger.StepRevoked:    "5 left; standing[GET docs.test/**]",
		ledger.ExecutionEnded: "5 left",
		ledger.RunRevoked:     "5 left",
		ledger.Gap:            "5 left; standing[GET docs.test/**]; 1a[root]; the ledger has a gap, so more may have been spent",
	} {
		run := historytest.Start(t, labelling).Step("a").Add(renewed).Add(ledger.Entry{Kind: kind, Step: "a"})
		expectAt(t, historytest.Source(run.Entries), map[string]string{"12:30:00": want + "; the export has no signed head: it was cut off"})
	}
}

func TestWhatIsNotAMoment(t *testing.T) {
	for _, text := range []string{"", "40", "#0", "step:-1", "25:00:00", "01/02/2026"} {
		if _, err := history.ParseMoment(text, time.UTC); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
