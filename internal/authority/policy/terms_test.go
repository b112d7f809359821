package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// asking builds a request from capabilities written as for --allow.
func asking(t testing.TB, texts ...string) policy.Request {
	t.Helper()
	r := policy.Request{Step: "step"}
	for _, text := range texts {
		c, err := capability.ParseAllow(text)
		if err != nil {
			t.Fatal(err)
		}
		r.Capabilities = append(r.Capabilities, c)
	}
	return r
}

// narrow compiles a run's terms as they are after being stored.
func narrow(t testing.TB, p policy.Policy, runRequest string) *policy.Engine {
	t.Helper()
	r, err := policy.ParseRunRequest([]byte(runRequest))
	if err != nil {
		t.Fatal(err)
	}
	terms, err := p.Narrow(r)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := stored(t, terms).Compile()
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// stored passes a value through JSON, and asserts that it comes back the same.
func stored[T any](t testing.TB, value T) T {
	t.Helper()
	var back T
	if err := json.Unmarshal(mustMarshal(t, value), &back); err != nil || !reflect.DeepEqual(back, value) {
		t.Fatalf("%+v came back as %+v, %v", value, back, err)
	}
	return back
}

// fresh is the state of a run that has done nothing.
var fresh policy.State

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		return refusal.Code
	}
	return fmt.Sprint(err)
}

func TestDecideGrantsTheRequestAndEveryStepOnly(t *testing.T) {
	p := mustParse(t, billingPolicy)
	const wanted = "GET,DELETE billing.internal/invoices/*"
	got, err := narrow(t, p, "").Decide(asking(t, wanted), fresh)
	want := policy.Decision{
		Authority: capability.Authority{Allow: asking(t, wanted, "read /work").Capabilities, Forbid: p.Forbid},
		TTL:       time.Minute,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestDecideRefuses(t *testing.T) {
	engine := narrow(t, mustParse(t, billingPolicy), "")
	unclean := capability.Capability{Type: capability.FS, Mode: capability.Write, Mount: "/tmp/../etc"}
	for code, requests := range map[string][]policy.Request{
		policy.CodeForbidden:          {asking(t, "write /tmp", "DELETE billing.internal/invoices/1"), asking(t, "DELETE billing.internal/other")},
		policy.CodeEscalationRequired: {asking(t, "write /tmp", "GET billing.internal"), asking(t, "root")},
		policy.CodeBudgetExhausted:    {{TTLSeconds: 301}, {TTLSeconds: 1 << 62}},
		policy.CodeTooComplex:         {asking(t, slices.Repeat([]string{"write /tmp"}, 65)...)},
		policy.CodeInvalid: {
			{TTLSeconds: -1},
			{Capabilities: []capability.Capability{unclean}},
			{Adopt: 7, Capabilities: asking(t, "write /tmp").Capabilities},
		},
	} {
		for _, r := range requests {
			if _, err := engine.Decide(r, fresh); codeOf(err) != code {
				t.Errorf("%+v: got %v, want %s", r, err, code)
			}
		}
	}
}

func TestDecideRefusesWhatItCannotCompare(t *testing.T) {
	intricate := slices.Repeat(asking(t, "GET a/**/a"+strings.Repeat("/*", 16)+"/b").Capabilities, 200)
	for _, p := range []policy.Policy{{Scope: policy.Entries(intricate)}, {Scope: policy.Entries(asking(t, "GET a").Capabilities), Forbid: intricate}} {
		_, err := narrow(t, p, "").Decide(asking(t, "GET a"+strings.Repeat("/a/**", 15)+"/*/*"), fresh)
		if codeOf(err) != policy.CodeTooComplex {
			t.Errorf("got %v", err)
		}
	}
}

func TestRefusalListsWhatIsBeyond(t *testing.T) {
	_, err := narrow(t, mustParse(t, billingPolicy), "").Decide(asking(t, "GET,POST billing.internal/invoices/1", "write /tmp", "write /etc"), fresh)
	want := asking(t, "POST billing.internal/invoices/1", "write /etc").Capabilities
	if refusal, ok := errors.AsType[*policy.Refusal](err); !ok || !reflect.DeepEqual(refusal.Beyond, want) {
		t.Errorf("got %#v, want %v beyond", err, want)
	}
}

func TestTTL(t *testing.T) {
	for _, test := range []struct {
		policy, run string
		seconds     int
		want        time.Duration // 0 for a refusal
	}{
		{"{}", "", 60, time.Minute},
		{"{}", "", 61, 0},
		{"budget: {max_ttl: 10}", "", 0, 10 * time.Second},
		{"budget: {max_ttl: 5m}", "budget: {}", 300, 5 * time.Minute},
		{"budget: {max_ttl: 5m}", "budget: {max_ttl: 20s}", 0, 20 * time.Second},
		{"budget: {max_ttl: 5m}", "budget: {max_ttl: 20s}", 21, 0},
	} {
		got, err := narrow(t, mustParse(t, test.policy), test.run).Decide(policy.Request{TTLSeconds: test.seconds}, fresh)
		if got.TTL != test.want || (err != nil) != (test.want == 0) {
			t.Errorf("%+v: got %v, %v", test, got.TTL, err)
		}
	}
}

func TestNarrowNeverWidens(t *testing.T) {
	for code, r := range map[string]policy.RunRequest{
		policy.CodeEscalationRequired: {Scope: new(asking(t, "write /work").Capabilities)},
		policy.CodeBudgetExhausted:    {Budget: &policy.Budget{MaxTTL: policy.Duration(6 * time.Minute)}},
		policy.CodeInvalid:            {Budget: &policy.Budget{MaxTTL: -1}},
	} {
		if _, err := mustParse(t, billingPolicy).Narrow(r); codeOf(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
}

func TestRunScopeCutsStepsStandingAndEveryStep(t *testing.T) {
	p := mustParse(t, billingPolicy)
	engine := narrow(t, p, "scope: [{type: fs, mount: /tmp/a, mode: write}, {type: fs, mount: /work/b, mode: read}, {type: root}]")
	decision, err := engine.Decide(asking(t, "write /tmp/a"), fresh)
	want := []capability.FileRule{{Path: "/tmp/a", Access: capability.AccessWrite}, {Path: "/work/b", Access: capability.AccessRead}}
	if got := decision.Authority.Files(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	// Root is in the run's scope for standing's sake, and not in the policy's.
	for _, text := range []string{"write /tmp/b", "root"} {
		if _, err := engine.Decide(asking(t, text), fresh); codeOf(err) != policy.CodeEscalationRequired {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if !engine.Standing(fresh).Authority.HasRoot() || narrow(t, p, "scope: []").Standing(fresh).Authority.HasRoot() {
		t.Error("standing does not follow the run's scope")
	}
}
