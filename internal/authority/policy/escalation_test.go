package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const ruled = `
scope: [<GET a>, <GET docs|` + notPrivate + `>, <GET secret|labels: [private]>]
forbid: [<DELETE a/keep>]
budget: {steps: 5, requests: 5, bytes_out: 5, max_ttl: 2m, sums: [{name: paid, host: pay, json: /n, max: 5}]}
escalation:
  - {name: no-admin, decision: deny, within: [<* a/admin/**>]}
  - {name: tainted, decision: deny, within: [<POST a>], when: '"tainted" in run.labels'}
  - {name: audited, decision: ask, within: [<POST a>], when: '"audited" in run.labels', approvers: [auditor]}
  - {name: brief, decision: allow, within: [<PUT a>], max_ttl: 10s}
  - {name: writes, decision: ask, within: [<POST,DELETE a>], approvers: [al], pending_timeout: 1m, ` + notPrivate + `}
  - {name: more, decision: allow, max_ttl: 5m, budget: {steps: 1, requests: 1, bytes_out: 1, sums: {paid: 1}}}
  - {name: reads, decision: allow, within: [<GET a>]}`

func TestFirstMatchingRuleDecides(t *testing.T) {
	e := compile(t, ruled, "")
	mustDecide(t, e, asking(t, "PUT a/b"), fresh, policy.CodeEscalationRequired)
	for _, test := range []struct {
		want, fields string
		wanted       []string
	}{
		{"granted", "", []string{"GET a/admin"}},
		{"allow brief", "", []string{"GET a/admin", "PUT a/b"}},
		{"deny", "ttl_seconds: 11", []string{"PUT a/b"}},
		{"ask writes", "", []string{"POST a/b"}},
		{"deny", "ttl_seconds: 121", []string{"POST a/b"}},
		{"deny", "", []string{"POST a/b", "GET secret"}},
		{"deny", "", []string{"POST a/b", "PUT a/b"}},
		{"deny no-admin", "", []string{"PUT a"}},
		{"deny no-admin", "", []string{"PUT a/b", "PUT a/Admin/x"}},
		{policy.CodeForbidden, "", []string{"DELETE a/keep"}},
		{"allow more", "ttl_seconds: 300", nil},
		{"deny", "ttl_seconds: 301", nil},
	} {
		mustDecide(t, e, escalating(t, test.fields, "", test.wanted...), fresh, test.want)
	}
	mustDecide(t, compile(t, "budget: {steps: 1}\nescalation: [{name: none, decision: deny}]", ""), escalating(t, "", "steps: 1"), fresh, "deny none")
}

func TestEscalationSaysWhatGoesBeyond(t *testing.T) {
	e := compile(t, ruled, "")
	d := mustDecide(t, e, escalating(t, "", "", "GET,DELETE a/*/b", "DELETE a/keep /b"), fresh, "deny no-admin")
	if shown(d.Escalation.Beyond) != "DELETE a/*/b; DELETE a/b /keep" || !strings.Contains(d.Escalation.Why, "no-admin") {
		t.Errorf("got %+v", d.Escalation)
	}
	d = mustDecide(t, e, escalating(t, "", "", "DELETE a/keep /b"), fresh, "ask writes")
	if !slices.Equal(d.Escalation.Approvers, []string{"al"}) || d.Escalation.PendingTimeout != time.Minute ||
		allows(t, d.Authority, "DELETE", "a", "/keep") || !allows(t, d.Authority, "DELETE", "a", "/b") {
		t.Errorf("got %+v, %+v", d, d.Escalation)
	}
	if d = mustDecide(t, e, escalating(t, "", "", "PUT a/b"), fresh, "allow brief"); d.TTL != 10*time.Second {
		t.Errorf("got a TTL of %s", d.TTL)
	}
}

func TestOnlyAPersonUndoesARunsOwnLimits(t *testing.T) {
	for _, test := range []struct{ run, fields, budget, want string }{
		{"steps: 4", "", "steps: 1", "ask more"},
		{"steps: 5", "", "steps: 1", "allow more"},
		{"steps: 4", "", "requests: 1", "allow more"},
		{"requests: 4", "", "requests: 1", "ask more"},
		{"bytes_out: 4", "", "bytes_out: 1", "ask more"},
		{"sums: [{name: paid, max: 4}]", "", "sums: {paid: 1}", "ask more"},
		{"max_ttl: 1m", "ttl_seconds: 121", "", "ask more"},
	} {
		mustDecide(t, compile(t, ruled, "budget: {"+test.run+"}"), escalating(t, test.fields, test.budget), fresh, test.want)
	}
	e := compile(t, ruled, "scope: [<GET a/b>]")
	r := escalating(t, "", "", "GET a/b /c")
	asked := mustDecide(t, e, r, fresh, "ask reads").Escalation
	d, err := e.Redecide(r, *asked, fresh)
	if err != nil || shown(asked.Beyond) != "GET a/c" || asked.PendingTimeout != policy.DefaultPendingTimeout || !allows(t, d.Authority, "GET", "a", "/c") {
		t.Errorf("got %+v, %+v, %v", asked, d, err)
	}
	if kept, err := e.Requalify(d.Authority.Allow, asked, labelled("b")); err != nil || !allows(t, kept, "GET", "a", "/c") {
		t.Errorf("kept %+v, %v", kept, err)
	}
}

func TestRedecideChecksAgain(t *testing.T) {
	e := compile(t, strings.Replace(ruled, "steps: 5,", "steps: 5, escalations: 1,", 1), "")
	r := escalating(t, "", "", "POST a/b")
	approved := *mustDecide(t, e, r, fresh, "ask writes").Escalation
	for _, test := range []struct {
		request policy.Request
		state   policy.State
		want    string
	}{
		{r, policy.State{Spent: budget.Amounts{Escalations: 1}}, "ask writes"},
		{r, policy.State{Spent: budget.Amounts{Steps: 5}}, policy.CodeBudgetExhausted},
		{r, labelled("private"), policy.CodeEscalationDenied},
		{r, labelled("tainted"), policy.CodeEscalationDenied},
		{r, labelled("audited"), policy.CodeEscalationDenied},
		{escalating(t, "", "", "POST a/b /c"), fresh, policy.CodeEscalationRequired},
		{escalating(t, "", "steps: 1", "POST a/b"), fresh, policy.CodeEscalationRequired},
		{escalating(t, "ttl_seconds: 121", "", "POST a/b"), fresh, policy.CodeEscalationRequired},
	} {
		if got := outcome(e.Redecide(test.request, approved, test.state)); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	approved.Verdict = policy.Deny
	if got := outcome(e.Redecide(r, approved, fresh)); got != policy.CodeEscalationDenied {
		t.Errorf("a denial was approved: %s", got)
	}

	r = escalating(t, "", "steps: 1", "GET docs")
	spent := policy.State{Spent: budget.Amounts{Steps: 5}}
	approved = *mustDecide(t, e, r, spent, "allow more").Escalation
	if got := outcome(e.Redecide(r, approved, spent)); got != "allow more" {
		t.Errorf("the raise made no room: %s", got)
	}
	if got := outcome(e.Redecide(r, approved, labelled("private"))); got != policy.CodeEscalationRequired {
		t.Errorf("what has left the scope since: %s", got)
	}
}

func TestApprovalLastsWhileItsRuleDoes(t *testing.T) {
	e := compile(t, ruled, "")
	d := mustDecide(t, e, escalating(t, "", "", "GET,POST a/b"), fresh, "ask writes")
	for label, want := range map[string]string{"other": "GET,POST a/b", "private": "GET a/b", "tainted": "GET a/b"} {
		if kept, err := e.Requalify(d.Authority.Allow, d.Escalation, labelled(label)); err != nil || shown(kept.Allow) != want {
			t.Errorf("%s: got %v, %v", label, kept.Allow, err)
		}
	}
}

const askThenAllow = `escalation:
  - {name: refunds, decision: ask, within: [<POST a/refunds json={"/n":{"min":50}}>], approvers: [al, bo], max_ttl: 10s}
  - {name: audited, decision: ask, within: [<POST a/notes>], when: '"audited" in run.labels', approvers: [cy]}
  - {name: writes, decision: ask, within: [<POST,PUT a>], approvers: [bo, di], when: 'has(run.metadata.strict)'}
  - {name: rest, decision: allow, hold: true, within: [<* a>]}`

func TestAskingForMoreDoesNotAvoidAnEarlierRulesApprovers(t *testing.T) {
	const large, small = `POST a/refunds json={"/n":{"min":50}}`, `POST a/refunds json={"/n":{"max":49}}`
	e, strict := compile(t, askThenAllow, ""), policy.State{Metadata: map[string]string{"strict": ""}}
	for _, test := range []struct {
		want, approvers, fields string
		state                   policy.State
		wanted                  []string
	}{
		{"ask refunds", "al bo", "", fresh, []string{large}},
		{"ask rest", "al bo", "", fresh, []string{large, "GET a/b"}},
		{"ask rest", "al bo", "ttl_seconds: 11", fresh, []string{large}},
		{"ask rest", "al bo", "", fresh, []string{"POST a/refunds"}},
		{"ask rest", "al bo", "", fresh, []string{`POST a/refunds json={"/n":{"in":[1,"50"]}}`}},
		{"ask writes", "bo", "", strict, []string{"POST a"}},
		{"deny rest", "", "", labelled("audited"), []string{"POST a"}},
		{"allow rest", "", "", fresh, []string{small, "POST a/notes", "GET a"}},
		{"allow rest", "", "", fresh, []string{`POST a/refunds json={"/n":{"in":[1,49]}}`}},
	} {
		r := escalating(t, test.fields, "", test.wanted...)
		asked := mustDecide(t, e, r, test.state, test.want).Escalation
		if got := strings.Join(asked.Approvers, " "); got != test.approvers {
			t.Errorf("%+v: got the approvers %q", test, got)
		}
		if _, err := e.Redecide(r, *asked, test.state); (err != nil) != (asked.Verdict == policy.Deny) {
			t.Errorf("%+v: approving gave %v", test, err)
		}
	}
	if d, _, err := e.Hold(asking(t, "GET a/b").Capabilities[0], fresh); outcome(d, err) != "ask rest" {
		t.Errorf("a loan that includes refunds: %s", outcome(d, err))
	}
	r := escalating(t, "", "", "POST a")
	if got := outcome(e.Redecide(r, *mustDecide(t, e, r, fresh, "ask rest").Escalation, labelled("audited"))); got != policy.CodeEscalationDenied {
		t.Errorf("once another rule asks too: %s", got)
	}
}
