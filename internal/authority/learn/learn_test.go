package learn_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/learn"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/replay"
)

const wide = `
scope:
  - {type: http, host: bank.test, methods: [GET, POST], paths: ["/**"]}
  - {type: fs, mount: /tmp, mode: write}
standing:
  - {type: http, host: "*.docs.test", methods: ["*"], paths: ["/**"]}
  - {type: tcp, host: db.test, ports: [5432, 5433]}
every_step: [{type: fs, mount: /work, mode: read}]
steps_from_inside: true
forbid: [{type: http, methods: [DELETE]}]
budget: {max_ttl: 1h}
escalation:
  - {name: never, within: [{type: root}], decision: deny}
  - {name: people, within: [{type: http, host: shop.test, methods: [POST], paths: ["/**"]}], decision: ask}
  - {name: more, decision: allow, budget: {steps: 5}}
upstreams:
  bank.test: {credential: {secret: bank}}
  shop.test: {credential: {secret: shop}}
`

// draft also requires that the runs go the same under it, unless the options change that.
func draft(t *testing.T, options learn.Options, runs ...*historytest.Run) learn.Draft {
	t.Helper()
	learner := learn.New(options)
	for _, run := range runs {
		if err := learner.Add(run.Export()); err != nil {
			t.Fatal(err)
		}
	}
	d, err := learner.Draft()
	if err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		if report, err := replay.Run(run.Export(), d.Policy); err != nil || report.Differences.Total > 0 && !options.Used && !options.Denials {
			t.Fatalf("got %v and %+v under\n%s", err, report.Differences.Items, d.YAML)
		}
	}
	return d
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %s", got, want)
	}
}

func withTerms(entries []policy.Entry) (list []string) {
	for _, e := range entries {
		list = append(list, fmt.Sprintf("%s%v%s", e.Capability, e.Labels, e.When))
	}
	return list
}

func invoices(t *testing.T) *historytest.Run {
	return historytest.Start(t, wide).Use("", "GET a.docs.test/x", "GET a.docs.test/y").Deny("", "GET other.test/").
		Step("fetch", "GET bank.test/invoices/**", "write /tmp/out").Use("fetch", "GET bank.test/invoices/42").Close("fetch").
		Step("sudo", "root")
}

func TestDraft(t *testing.T) {
	expect(t, draft(t, learn.Options{}, invoices(t)).YAML, `# Drafted by writ policy learn from run1. Read it before you use it.
version: 1
scope:
  # asked for; used only as GET bank.test/invoices/42
  - {type: http, host: bank.test, methods: [GET], paths: ["/invoices/**"]}
  - {type: fs, mount: /tmp/out, mode: write}
standing:
  - {type: http, host: a.docs.test, methods: [GET], paths: [/x, /y], ports: [443]}
every_step:
  # kept whole, since a ledger does not show the use of files or root
  - {type: fs, mount: /work, mode: read}
forbid:
  - {type: http, methods: [DELETE]}
# bytes_out is up to twice what was recorded, which leaves out WebSockets and uploads of unknown length.
budget: {steps: 1, requests: 3, bytes_out: 1000, escalations: 0, max_ttl: 1m0s}
upstreams:
  bank.test: {credential: {secret: bank, header: Authorization}}
`)
}

func TestOptions(t *testing.T) {
	expect(t, draft(t, learn.Options{Used: true}, invoices(t)).Policy.Scope, "[GET bank.test/invoices/42 write /tmp/out]")
	expect(t, draft(t, learn.Options{Used: true, Wildcards: true}, invoices(t)).Policy.Scope, "[GET bank.test/invoices/* write /tmp/out]")
	d := draft(t, learn.Options{Denials: true}, invoices(t))
	expect(t, d.Policy.Scope, "[GET bank.test/invoices/** write /tmp/out root]")
	expect(t, d.Policy.Standing, "[GET a.docs.test:443/x /y GET other.test/]")
	expect(t, strings.Count(d.YAML, "# REFUSED")+strings.Count(d.YAML, "# DENIED"), "2")
}

func TestWhatWasApprovedStillNeedsApproval(t *testing.T) {
	p := draft(t, learn.Options{}, historytest.Start(t, wide).Escalate("buy", "POST shop.test/orders", "GET bank.test/balance")).Policy
	expect(t, p.Scope, "[GET bank.test/balance]")
	var rules []string
	for _, rule := range p.Escalation {
		rules = append(rules, fmt.Sprint(rule.Decision, rule.Within))
	}
	expect(t, rules, "[deny[root] ask[POST shop.test/orders]]")
}

func TestARaiseIsStillNeeded(t *testing.T) {
	run := historytest.Start(t, strings.Replace(wide, "max_ttl: 1h", "steps: 1", 1)).Step("a").
		Ask(policy.Request{Step: "b", Escalate: &policy.Escalate{Reason: "why", Budget: budget.Amounts{Steps: 1}}})
	expect(t, *draft(t, learn.Options{}, run).Policy.Budget.Steps, "1")
}

func TestConditionsStayWithTheirParts(t *testing.T) {
	p := historytest.Policy(t, `
scope:
  - {type: http, host: a.test, methods: [GET], paths: ["/open/**"], labels: [seen]}
  - {type: http, host: a.test, methods: [GET], paths: ["/team/**"], when: 'run.metadata.team == "red"'}
  - {type: http, host: a.test, methods: [GET], paths: ["/team/**"], when: 'run.metadata.team == "blue"'}`)
	run := historytest.StartWith(t, "test", p, policy.RunRequest{Metadata: map[string]string{"team": "blue"}}).Step("both", "GET a.test/open/1 /team/1")
	expect(t, withTerms(draft(t, learn.Options{}, run).Policy.Scope),
		`[GET a.test/team/1[]run.metadata.team == "red" GET a.test/team/1[]run.metadata.team == "blue" GET a.test/open/1[seen]]`)
}

func TestALoanStillLabelsTheRun(t *testing.T) {
	run := historytest.Start(t, `
scope: [{type: http, host: bank.test, methods: [GET, POST], paths: ["/private/**"], labels: [private]}]
escalation: [{name: read, within: [{type: http, host: bank.test, methods: [GET], paths: ["/**"]}], decision: ask, hold: true}]`).Hold("GET bank.test/x")
	expect(t, withTerms(draft(t, learn.Options{}, run).Policy.Scope), "[GET bank.test/private/**[private]]")
}

func TestMatchersAndCapsAreKept(t *testing.T) {
	run := historytest.Start(t, `
standing:
  - {type: http, host: a.test, methods: [POST], paths: ["/pay/*"], json: {/amount: {max: 5}}}
  - {type: http, host: b.test, methods: [GET], paths: ["/**"], max_requests: 2}`).Use("", "POST a.test/pay/1", "GET b.test/1")
	expect(t, draft(t, learn.Options{}, run).Policy.Standing, `[POST a.test:443/pay/1 json={"/amount":{"max":5}} GET b.test/** max_requests=2]`)
}

func TestStepsFromInsideStayOnlyIfUsed(t *testing.T) {
	run := historytest.Start(t, wide).Step("a")
	expect(t, draft(t, learn.Options{}, run).Policy.StepsFromInside, "false")
	run.Entries[2].By = "inside " + historytest.Sandbox
	expect(t, draft(t, learn.Options{}, run).Policy.StepsFromInside, "true")
}

func TestSeveralRunsGetTheLargestBudgetNotTheSum(t *testing.T) {
	other := historytest.Start(t, wide).Use("", "tcp db.test:5432").Step("a").Ask(policy.Request{Step: "b", TTLSeconds: 90})
	p := draft(t, learn.Options{}, invoices(t), other).Policy
	expect(t, p.Standing, "[GET a.docs.test:443/x /y tcp db.test:5432]")
	expect(t, []any{*p.Budget.Steps, *p.Budget.Requests, p.Budget.BytesOut, time.Duration(p.Budget.MaxTTL)}, "[2 3 <nil> 1m30s]")
}

func TestARunsOwnTermsStillFit(t *testing.T) {
	own := policy.RunRequest{Scope: new(historytest.Allow(t, "GET bank.test/a/**")), Budget: &policy.Budget{Steps: new(int64(7))}}
	run := historytest.StartWith(t, "test", historytest.Policy(t, strings.Replace(wide, "every_step", "#", 1)), own).Step("a", "GET bank.test/a/1")
	p := draft(t, learn.Options{}, run).Policy
	expect(t, []any{p.Scope, *p.Budget.Steps}, "[[GET bank.test/a/**] 7]")
}

func TestMountsAreLeftToTheirFlags(t *testing.T) {
	added := history.Added{Mounts: policy.Entries(historytest.Allow(t, "write /work")), Guards: historytest.Allow(t, "write /work/.git/hooks")}
	own := policy.RunRequest{Metadata: map[string]string{}}
	added.Record(own.Metadata)
	p := draft(t, learn.Options{}, historytest.StartWith(t, history.PrivatePolicyName, added.To(historytest.Policy(t, "")), own).Step("a")).Policy
	expect(t, []any{p.Scope, p.Standing, p.EveryStep, p.Forbid}, "[[] [] [] []]")
}

func TestManyUsesKeepTheirEntryWhole(t *testing.T) {
	run := historytest.Start(t, wide)
	for i := range 300 {
		run.Use("", fmt.Sprint("GET a.docs.test/", i))
	}
	expect(t, draft(t, learn.Options{}, run).Policy.Standing, "[* *.docs.test/**]")
	expect(t, draft(t, learn.Options{Wildcards: true}, run).Policy.Standing, "[GET a.docs.test:443/*]")
}

func TestAgentTextCannotLeaveItsStringOrComment(t *testing.T) {
	for _, text := range []string{"\x1b[2J\nstanding: [{type: root}]", "\u009b\u202e\u2028\u0085", `"}], x: '`, `a"b\c`, "# 😀", "null", "1e3", "5m"} {
		matcher, _ := json.Marshal(map[string]any{"q": map[string]any{"in": []string{text}}})
		asked := "GET bank.test/a query=" + string(matcher)
		run := historytest.Start(t, `scope: [{type: http, host: bank.test, methods: [GET], paths: ["/**"]}]`).Step("a", asked).Step(text, "read /srv")
		run.Entries[0].Run = text
		run.Add(ledger.Entry{Kind: ledger.Gap})
		d := draft(t, learn.Options{Denials: true}, run)
		expect(t, []any{d.Policy.Scope, d.Policy.Standing}, fmt.Sprint([]any{historytest.Allow(t, asked, "read /srv"), "[]"}))
		if strings.ContainsFunc(d.YAML, func(r rune) bool { return r != '\n' && r < ' ' || r > '~' }) {
			t.Errorf("not printable ASCII: %q", d.YAML)
		}
	}
}
