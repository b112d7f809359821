package policy_test

import (
	"reflect"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const budgeted = `
scope: [<GET a>, <write /tmp>]
budget: {steps: 2, requests: 10, bytes_out: 100, escalations: 1, sums: [{name: paid, json: /n, max: 5}]}
escalation: [{name: more, decision: allow, budget: {steps: 1, requests: 5, bytes_out: 5, sums: {paid: 1}}}]`

func TestBudgetMustHaveRoom(t *testing.T) {
	e := compile(t, budgeted, "")
	type spent = budget.Amounts
	const exhausted = policy.CodeBudgetExhausted
	for _, test := range []struct {
		request policy.Request
		spent   spent
		want    string
	}{
		{asking(t), spent{Steps: 1}, "granted"},
		{asking(t), spent{Steps: 2}, exhausted},
		{escalating(t, "", ""), spent{Steps: 2}, exhausted},
		{escalating(t, "", "steps: 1"), spent{Steps: 2}, "allow more"},
		{escalating(t, "", "steps: 1"), spent{Escalations: 1}, exhausted},
		{escalating(t, "", "", "root"), spent{Escalations: 1}, exhausted},
		{escalating(t, "", "", "GET a"), spent{Escalations: 1}, "granted"},
		{asking(t, "write /tmp"), spent{Requests: 10, BytesOut: 100}, "granted"},
		{asking(t, "GET a"), spent{Requests: 10}, exhausted},
		{asking(t, "GET a"), spent{BytesOut: 100}, exhausted},
		{asking(t, "GET a max_requests=4"), spent{Requests: 6}, "granted"},
		{asking(t, "GET a/b max_requests=4", "GET a/c max_requests=1"), spent{Requests: 6}, exhausted},
		{asking(t, "GET a max_bytes_out=101"), spent{}, exhausted},
		{escalating(t, "", "requests: 5", "GET a max_requests=5"), spent{Requests: 10}, "allow more"},
		{escalating(t, "", "sums: {paid: 1}"), spent{}, "allow more"},
		{escalating(t, "", "sums: {paid: 1.000001}"), spent{}, "deny"},
		{escalating(t, "", "steps: 2"), spent{}, "deny"},
		{escalating(t, "", "requests: 6"), spent{}, "deny"},
		{escalating(t, "", "bytes_out: 6"), spent{}, "deny"},
		{escalating(t, "", "sums: {other: 1}"), spent{}, policy.CodeInvalid},
		{policy.Request{Escalate: &policy.Escalate{}}, spent{}, policy.CodeInvalid},
		{policy.Request{Escalate: &policy.Escalate{Reason: "a", Budget: spent{Escalations: 1}}}, spent{}, policy.CodeInvalid},
		{policy.Request{Escalate: &policy.Escalate{Reason: "a", Budget: spent{Steps: -1}}}, spent{}, policy.CodeInvalid},
	} {
		mustDecide(t, e, test.request, policy.State{Spent: test.spent}, test.want)
	}
	mustDecide(t, e, asking(t), policy.State{Spent: spent{Steps: 2}, Raised: spent{Steps: 1}}, "granted")
	mustDecide(t, compile(t, "budget: {steps: 0}", ""), asking(t), fresh, exhausted)
	mustDecide(t, compile(t, "{}", ""), escalating(t, "", "steps: 9"), fresh, "granted")
}

func TestRunBudgetNarrows(t *testing.T) {
	e := compile(t, budgeted, "budget: {steps: 0, sums: [{name: paid, max: 2}, {name: own, form: n, max: 1}]}")
	want := `{"steps":3,"requests":10,"bytes_out":100,"escalations":1,"sums":{"own":1,"paid":2}}`
	if got := string(mustMarshal(t, e.Limits(budget.Amounts{Steps: 3, Escalations: 3}))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	want = `{"requests":true,"bytes_out":true,"sums":[{"name":"paid","json":"/n"},{"name":"own","form":"n"}]}`
	if got := string(mustMarshal(t, e.Standing(fresh).Authority.Metering)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := compile(t, "budget: {steps: 1}", "").Standing(fresh).Authority.Metering; !reflect.ValueOf(got).IsZero() {
		t.Errorf("metered %+v", got)
	}
}

func TestRunBudgetNeverWidens(t *testing.T) {
	for fields, want := range map[string]string{
		"steps: 201":                         policy.CodeBudgetExhausted,
		"requests: 1001":                     policy.CodeBudgetExhausted,
		"bytes_out: 10MiB":                   policy.CodeBudgetExhausted,
		"escalations: 1":                     policy.CodeBudgetExhausted,
		"sums: [{name: refunded, max: 501}]": policy.CodeBudgetExhausted,
		"sums: [{name: refunded, host: other, json: /amount, max: 1}]": policy.CodeInvalid,
		"sums: [{name: unknown, max: 1}]":                              policy.CodeInvalid,
	} {
		r, err := policy.ParseRunRequest([]byte("budget: {" + fields + "}"))
		if err == nil {
			_, err = mustParse(t, everyField).Narrow(r)
		}
		if codeOf(err) != want {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
}

func TestCapsAreInheritedAndNotMultiplied(t *testing.T) {
	e := compile(t, "scope: [<GET a max_requests=4>]\nescalation: [{name: once, decision: ask, within: [<POST a max_requests=1>]}]", "")
	if d := mustDecide(t, e, asking(t, "GET a/b"), fresh, "granted"); shown(d.Authority.Allow) != "GET a/b max_requests=4" {
		t.Errorf("got %v", d.Authority.Allow)
	}
	own := compile(t, "scope: [<GET a>]", "scope: [<GET a max_requests=2>]")
	if d := mustDecide(t, own, asking(t, "GET a/b"), fresh, "granted"); shown(d.Authority.Allow) != "GET a/b max_requests=2" {
		t.Errorf("under the run's own cap: got %v", d.Authority.Allow)
	}
	mustDecide(t, e, asking(t, "GET a/b max_requests=5"), fresh, policy.CodeEscalationRequired)
	mustDecide(t, e, asking(t, "GET a/b", "GET a/**"), fresh, policy.CodeBudgetExhausted)
	mustDecide(t, e, asking(t, "GET a/b max_requests=1", "GET a/c max_requests=3"), fresh, "granted")
	mustDecide(t, e, escalating(t, "", "", "POST a/b", "POST a/*"), fresh, "deny")

	r := escalating(t, "", "", "POST a/b")
	d, err := e.Redecide(r, *mustDecide(t, e, r, fresh, "ask once").Escalation, fresh)
	if err != nil || shown(d.Authority.Allow) != "POST a/b max_requests=1" {
		t.Errorf("got %v, %v", d.Authority.Allow, err)
	}
}
