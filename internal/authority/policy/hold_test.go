package policy_test

import (
	"slices"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const holding = `
scope: [<GET git|labels: [code]>]
every_step: [<read /work>]
forbid: [<POST git/keep>]
budget: {steps: 1, escalations: 1}
escalation:
  - {name: no-delete, decision: deny, within: [<DELETE wiki>]}
  - {name: by-asking, decision: ask, within: [<POST git/other>]}
  - {name: push, decision: ask, hold: true, max_ttl: 30s, within: [<GET,POST git>], ` + notPrivate + `}
  - {name: wiki, decision: allow, hold: true, within: [<* wiki>]}
  - {name: self-defeating, decision: allow, hold: true, within: [<GET docs>, <GET git>], when: '!("code" in run.labels)'}
  - {name: db, decision: allow, hold: true, within: [<tcp db:5432>]}`

func TestHold(t *testing.T) {
	for _, test := range []struct {
		needs, run string
		state      policy.State
		want       string
	}{
		{"POST git/a", "", fresh, "ask push"},
		{"tcp db:5432", "", fresh, "allow db"},
		{"tcp db:5432", "budget: {max_ttl: 5s}", fresh, "allow db"},
		{"tcp db:5432", "scope: []", fresh, "ask db"},
		{"POST git/a", "", labelled("private"), policy.CodeEscalationRequired},
		{"POST git/other", "", fresh, policy.CodeEscalationRequired},
		{"GET docs/a", "", fresh, policy.CodeEscalationRequired},
		{"GET elsewhere", "", fresh, policy.CodeEscalationRequired},
		{"POST git/keep", "", fresh, policy.CodeForbidden},
		{"DELETE wiki/a", "", fresh, policy.CodeEscalationDenied},
		{"GET wiki/a", "", fresh, policy.CodeEscalationDenied},
		{"POST git/a", "", policy.State{Spent: budget.Amounts{Steps: 1}}, policy.CodeBudgetExhausted},
		{"POST git/a", "", policy.State{Spent: budget.Amounts{Escalations: 1}}, policy.CodeBudgetExhausted},
	} {
		d, _, err := compile(t, holding, test.run).Hold(asking(t, test.needs).Capabilities[0], test.state)
		if got := outcome(d, err); got != test.want {
			t.Errorf("%+v: got %s (%v)", test, got, err)
		}
	}
}

func TestLoanIsTheRulesWithinForItsMaxTTL(t *testing.T) {
	e := compile(t, holding, "")
	if got := shown(e.Standing(fresh).Authority.Holds); got != "GET,POST git/**; * wiki/**; GET docs/**; GET git/**; tcp db:5432" {
		t.Errorf("holds %s", got)
	}
	held, r, err := e.Hold(asking(t, "POST git/a").Capabilities[0], fresh)
	if err != nil {
		t.Fatal(err)
	}
	checkRoundTrip(t, policy.ParseRequest, r)
	approved := stored(t, held).Escalation
	lent, err := e.Redecide(r, *approved, fresh)
	for _, d := range []policy.Decision{held, lent} {
		if err != nil || shown(d.Authority.Allow) != "GET,POST git/**" || d.TTL != 30*time.Second || !slices.Equal(d.Labels, []string{"code"}) {
			t.Errorf("got %+v, %v", d, err)
		}
	}
	if got := outcome(e.Redecide(r, *approved, labelled("private"))); got != policy.CodeEscalationDenied {
		t.Errorf("got %s", got)
	}
	if kept, err := e.Requalify(lent.Authority.Allow, approved, labelled("private")); err != nil || kept.Allow != nil {
		t.Errorf("kept %v, %v", kept.Allow, err)
	}
}

func TestLoanEndsOnceAnEarlierRuleMayDenyIt(t *testing.T) {
	e := compile(t, `escalation:
  - {name: no-delete, decision: deny, within: [<DELETE a>], when: '"x" in run.labels && run.metadata.missing == ""'}
  - {name: lend, decision: ask, hold: true, within: [<* a>]}
  - {name: by-asking, decision: ask, within: [<* a>]}`, "")
	held, r, err := e.Hold(asking(t, "GET a/b").Capabilities[0], fresh)
	if err != nil {
		t.Fatal(err)
	}
	approved := *held.Escalation
	if got := outcome(e.Redecide(r, approved, labelled("x"))); got != policy.CodeEscalationDenied {
		t.Errorf("got %s", got)
	}
	if kept, err := e.Requalify(held.Authority.Allow, &approved, labelled("x")); err != nil || kept.Allow != nil {
		t.Errorf("kept %v, %v", kept.Allow, err)
	}
	approved.Rule = "by-asking"
	if got := outcome(e.Redecide(r, approved, fresh)); got != policy.CodeEscalationDenied {
		t.Errorf("a rule without hold lent: %s", got)
	}
}
