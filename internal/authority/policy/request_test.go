package policy_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const invoiceRequest = `{"step": "fetch_invoice_pdf",
 "capabilities": [
   {"type": "http", "host": "billing.internal", "methods": ["GET"], "paths": ["/invoices/*/pdf"]},
   {"type": "fs", "mount": "/tmp/run-7f3a", "mode": "write"}],
 "ttl_seconds": 30}`

func TestParseRequest(t *testing.T) {
	want := asking(t, "GET billing.internal/invoices/*/pdf", "write /tmp/run-7f3a")
	want.Step, want.TTLSeconds = "fetch_invoice_pdf", 30
	if got, err := policy.ParseRequest([]byte(invoiceRequest)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestParseRequestFaults(t *testing.T) {
	checkFaults(t, policy.ParseRequest, map[string]string{
		"capabilities: []":                  "line 1: step: is required",
		"step: ''":                          "step: must not be empty",
		"step: " + strings.Repeat("a", 201): "step: is longer than 200 bytes",
		"step: a\nttl_seconds: 0":           "line 2: ttl_seconds:",
		"step: a\nttl_seconds: 1.5":         "line 2: ttl_seconds:",
		"step: a\nttl_seconds: 1e30":        "line 2: ttl_seconds:",
		"step: a\nttl_seconds: NaN":         "line 2: ttl_seconds:",
		"step: a\nescalate: {}":             "line 2: escalate.reason: is required",
		"step: a\nescalate: {reason: ''}":   "escalate.reason: must not be empty",
		"step: a\nescalate: {reason: " + strings.Repeat("b", 2001) + "}":                                                       "escalate.reason: is longer than 2000 bytes",
		"step: a\nescalate: {reason: b, budget: {escalations: 1}}":                                                             "escalate.budget.escalations: the number of escalations cannot be raised",
		"step: a\nescalate: {reason: b, budget: {sums: {c: -1}}}":                                                              "escalate.budget.sums.c:",
		"step: a\nescalate: {reason: b, budget: {sums: [{name: c, max: 1}, {name: c, max: 2}]}}":                               "sums[1].name: an earlier sum",
		"step: a\ncapabilities: [{type: root, labels: [a]}]":                                                                   "capabilities[0].labels: unknown field",
		"step: a\ncapabilities: [{preset: pip, when: 'true'}]":                                                                 "capabilities[0].when: unknown field",
		"step: a\ncapabilities: [" + strings.Repeat("{preset: apt},", 13) + "]":                                                "has 65 entries once its presets are expanded",
		"step: a\ncapabilities: [" + strings.Repeat("{type: fs, mode: read, mount: /"+strings.Repeat("<", 4000)+"},", 3) + "]": "once it is written as JSON",
		"step: a\nadopt: 7\ncapabilities: [{type: root}]":                                                                      "line 2: adopt: an adopted process gets network capabilities only",
		"step: a\ncapabilities: [" + strings.Repeat("{type: root},", 65) + "]":                                                 "capabilities: has 65 entries; the limit is 64",
		"step: a" + strings.Repeat(" ", policy.MaxRequestBytes):                                                                "larger than 64 KiB",
	})
}

func TestParseRunRequestFaults(t *testing.T) {
	var entries strings.Builder
	for i := range 65 {
		fmt.Fprintf(&entries, "k%d: v,", i)
	}
	checkFaults(t, policy.ParseRunRequest, map[string]string{
		"forbid: []": "forbid: unknown field",
		"budget: {sums: [{name: a, host: b, max: 1}]}":     "budget.sums[0].json: a sum names its amount",
		"metadata: {a: [b]}":                               "metadata.a: must be a single value",
		"metadata: {" + entries.String() + "}":             "metadata: has 65 entries",
		"metadata: {a: " + strings.Repeat("b", 4097) + "}": "metadata.a: is longer than 4096 bytes",
	})
}

func TestEmptyRunScopeSurvivesJSON(t *testing.T) {
	sent := policy.RunRequest{Scope: new([]capability.Capability)}
	if got, err := policy.ParseRunRequest(mustMarshal(t, sent)); err != nil || got.Scope == nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzParseRequest(f *testing.F) {
	fuzzParser(f, policy.ParseRequest, invoiceRequest, "step: a\nadopt: 7\ncapabilities: [{type: tcp, host: a, ports: [1]}]",
		`{step: a, capabilities: [{preset: git-push, repo: a/b}], escalate: {reason: "\e[2J", budget: {bytes_out: 1kB, sums: [{name: a, max: 0.5}, {name: b, max: 0}]}}}`)
}

func FuzzParseRunRequest(f *testing.F) {
	fuzzParser(f, policy.ParseRunRequest, "", `{"policy": "a", "scope": [], "budget": {"max_ttl": "1m", "steps": 0, "sums": [{"name": "a", "max": 1}]}, "metadata": {"a": "b"}}`)
}
