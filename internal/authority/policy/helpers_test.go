package policy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

var shorthand = regexp.MustCompile(`<([^<>|]+)(?:\|([^<>]+))?>`)

// compile takes documents in which <GET a/b> is a capability, and <GET a/b|labels: [c]> one with more fields.
func compile(t testing.TB, text, run string) *policy.Engine {
	t.Helper()
	expand := func(match string) string {
		parts := shorthand.FindStringSubmatch(match)
		encoded := string(mustMarshal(t, asking(t, parts[1]).Capabilities[0]))
		return strings.TrimSuffix(encoded, "}") + ", " + parts[2] + "}"
	}
	return narrow(t, mustParse(t, shorthand.ReplaceAllStringFunc(text, expand)), shorthand.ReplaceAllStringFunc(run, expand))
}

// escalating is asking with escalate, and with more fields of the request or of escalate, as YAML.
func escalating(t testing.TB, fields, budget string, texts ...string) policy.Request {
	t.Helper()
	r, err := policy.ParseRequest([]byte("step: a\nescalate: {reason: b, budget: {" + budget + "}}\n" + fields))
	if err != nil {
		t.Fatal(err)
	}
	r.Capabilities = asking(t, texts...).Capabilities
	return r
}

func labelled(labels ...string) policy.State { return policy.State{Labels: labels} }

func shown(list []capability.Capability) string {
	var texts []string
	for _, c := range list {
		texts = append(texts, c.String())
	}
	return strings.Join(texts, "; ")
}

// outcome is a refusal's code, "granted", or a verdict and its rule.
func outcome(d policy.Decision, err error) string {
	switch {
	case err != nil:
		return codeOf(err)
	case d.Escalation == nil:
		return "granted"
	}
	return strings.TrimSpace(fmt.Sprint(d.Escalation.Verdict, " ", d.Escalation.Rule))
}

func mustDecide(t *testing.T, e *policy.Engine, r policy.Request, s policy.State, want string) policy.Decision {
	t.Helper()
	d, err := e.Decide(r, s)
	if got := outcome(d, err); got != want {
		t.Fatalf("%s, %+v: got %s (%v, %+v), want %s", shown(r.Capabilities), r.Escalate, got, err, d.Escalation, want)
	}
	return stored(t, d)
}

func allows(t testing.TB, a capability.Authority, method, host, path string) bool {
	t.Helper()
	parsed, err := capability.ParsePath(path)
	if err != nil {
		t.Fatal(err)
	}
	return a.CheckHTTP(capability.HTTPRequest{Host: host, Port: 443, Method: method, Path: parsed}) == nil
}
