package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const everyField = `version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET], paths: ["/invoices/**"], labels: [private], max_bytes_out: 1.5MiB}
  - {preset: pip, when: '!("private" in run.labels)'}
  - type: http
    host: billing.internal
    methods: [POST]
    paths: [/refunds]
    query: {}
    json: {/amount: {min: 0, max: 99.5}, /currency: {in: [eur, "1", 1, true, null]}, /note: any}
    max_requests: 0
standing: [{type: fs, mount: /work, mode: read}]
steps_from_inside: true
forbid: [{preset: git-push, repo: a/b}, {type: http, form: {admin: any}}]
budget:
  {steps: 200, requests: 1000, bytes_out: 10MB, escalations: 0, max_ttl: 5m,
   sums: [{name: refunded, host: billing.internal, paths: ["/refunds"], json: /amount, max: 500}]}
escalation:
  - {name: never, decision: deny, within: [{type: root}], when: 'has(run.metadata.ci)'}
  - {name: more, decision: ask, budget: {steps: 5, sums: {refunded: 0.25}}, approvers: [bo, al], pending_timeout: 1h}
  - {name: push, decision: allow, within: [{preset: git-push, repo: c/d}], max_ttl: 30s, hold: true}
upstreams:
  billing.internal: {credential: {token: {audience: billing}}}
`

func TestBytes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "10MB": 1e7, "10 mib": 10 << 20, "1.5kB": 1500, "1e3": 1000, "7.0": 7, "7B": 7} {
		if got := mustParse(t, "budget: {bytes_out: "+text+"}").Budget.BytesOut; got == nil || *got != want {
			t.Errorf("%s: got %v, want %d", text, got, want)
		}
	}
}

func TestMatcherValuesKeepTheirType(t *testing.T) {
	const values = `{in: [1.10, "2", 3, no, 007, true, "true"]}`
	entry := mustParse(t, "scope: [{type: http, host: a, methods: [POST], paths: [/], query: {v: "+values+"}, json: {/v: "+values+"}}]").Scope[0]
	if got, want := entry.JSON["/v"].In, []string{`"007"`, `"2"`, `"no"`, `"true"`, "1.1", "3", "true"}; !slices.Equal(got, want) {
		t.Errorf("json: got %v, want %v", got, want)
	}
	if got := entry.Query["v"].In; !slices.Contains(got, `"1.10"`) || slices.Contains(got, "1.1") {
		t.Errorf("query: got %v", got)
	}
}

func TestFaultsOfBudgetsConditionsAndRules(t *testing.T) {
	const get = "{type: http, host: a, methods: [GET], paths: [/]"
	rule := func(fields string) string { return "escalation: [{name: a, " + fields + "}]" }
	faults := map[string]string{
		"budget: {steps: -1}":                    `budget.steps: "-1" is not a whole number`,
		"budget: {requests: null}":               "budget.requests: has no value",
		"budget:\n  steps: 1\n  bytes_out:\n":    "line 3: budget.bytes_out: has no value",
		"scope: [" + get + ", max_requests: ~}]": "scope[0].max_requests: has no value",
		"budget: {steps: 1.5}":                   "budget.steps:",
		"budget: {requests: 1kB}":                "budget.requests:",
		"budget: {bytes_out: '1,5MB'}":           "budget.bytes_out:",
		"budget: {bytes_out: 10M}":               "budget.bytes_out:",
		"budget: {bytes_out: 1e99}":              "budget.bytes_out:",
		"budget: {sums: [{name: a, json: /a}]}":  "sums[0].max: is required",
		"budget: {sums: [{name: a, max: 1}]}":    "sums[0].json: a sum names its amount",
		"budget: {sums: [{name: a, form: a, max: 1}, {name: a, form: b, max: 1}]}": "sums[1].name: an earlier sum",
		"scope:\n- type: root\n  when: 'run.labels'":                               "line 3: scope[0].when: must be true or false",
		"scope: [{type: root, when: 'step.name == 1'}]":                            "scope[0].when: is not valid CEL",
		"scope: [{type: root, when: ''}]":                                          "scope[0].when: must not be empty",
		"scope: [{type: root, labels: ['a b']}]":                                   "scope[0].labels[0]: must be a name",
		"standing: [{type: root, when: 'true'}]":                                   "standing[0].when: a running process cannot lose",
		"standing: [{type: fs, mount: /a, mode: read, when: 'true'}]":              "standing[0].when: a running process cannot lose",
		"forbid: [{type: root, when: 'true'}]":                                     "forbid[0].when: unknown field",
		"forbid: [{type: http, max_requests: 1}]":                                  "forbid[0].max_requests: has no meaning",
		"scope: [" + get + ", query: {a: b}}]":                                     "scope[0].query.a: a matcher is one of",
		"scope: [" + get + ", query: {a: {in: [1], max: 2}}}]":                     "scope[0].query.a: a matcher is one of",
		"scope: [" + get + ", json: {/a: {max: x}}}]":                              "scope[0].json./a:",
		"scope: [" + get + ", json: {a: any}}]":                                    "scope[0].json: \"a\" is not a JSON pointer",
		"scope: [{preset: cargo}]":                                                 "scope[0].preset: \"cargo\" is not one of",
		"scope: [{preset: pip, type: http}]":                                       "scope[0].type: unknown field",
		"scope: [{preset: pip, host: [a]}]":                                        "scope[0].host:",
		"scope:\n- preset: git-push\n  repo: a/*":                                  "line 3: scope[0].repo:",
		"escalation: [{name: a, decision: ask}, {name: a, decision: ask}]":         "escalation[1].name: an earlier rule",
		rule("decision: maybe"):                                                    "decision: \"maybe\" is not one of",
		rule("decision: ask, approvers: []"):                                       "approvers: an empty list is ambiguous",
		rule("decision: ask, budget: {sums: {b: 1}}"):                              "budget.sums.b: the policy's budget has no sum",
		rule("decision: ask, hold: true"):                                          "hold: needs a within",
		rule("decision: ask, hold: true, within: [{type: root}]"):                  "hold: needs a within",
		rule("decision: deny, within: []"):                                         "within: an empty list is ambiguous",
		rule("decision: deny, hold: true, within: [" + get + "}]"):                 "hold: needs decision ask or allow",
		rule("decision: deny, within: [" + get + ", query: {a: any}}]"):            "within[0].query: has no effect",
		"upstreams: {a: {credential: {token: {}}}}":                                "token.audience: is required",
		"upstreams: {a: {credential: {secret: s, token: {audience: a}}}}":          "needs exactly one of",
		"standing: [{type: http, host: '*', methods: [GET], paths: [/]}]\nupstreams: {a: {credential: {token: {audience: a}}}}": "line 2: upstreams.a.credential.token: a token ends with its step",
	}
	for _, field := range []string{"max_ttl: 1", "budget: {steps: 1}", "approvers: [a]", "pending_timeout: 1"} {
		name, _, _ := strings.Cut(field, ":")
		faults[rule("decision: deny, "+field)] = name + ": has no effect"
	}
	checkFaults(t, policy.Parse, faults)
}

func TestExpandPreset(t *testing.T) {
	got, err := policy.ExpandPreset("pip:host=Mirror.test, port=8080")
	if err != nil || shown(got) != "GET,HEAD mirror.test:8080/**" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, spec := range []string{"", "pip:", "pip:host", "pip:host=a,host=b", "pip:host=*", "git-push"} {
		if got, err := policy.ExpandPreset(spec); err == nil {
			t.Errorf("%q: got %v", spec, got)
		}
	}
}
