package advice_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/advice"
)

func parse(t *testing.T, text string) *advice.Document {
	t.Helper()
	d, err := advice.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return d
}

func warnings(d *advice.Document) string {
	var found []string
	for _, w := range d.Warnings() {
		found = append(found, w.Field+" "+w.Code)
	}
	return strings.Join(found, ", ")
}

func TestWarnings(t *testing.T) {
	short := strings.NewReplacer(
		"ALL", `type: http, host: a.test, methods: [GET], paths: ["/**"]`, "ONE", "type: http, host: a.test, methods: [GET], paths: [/x]",
		"ANY", `type: http, host: "*", methods: [GET], paths: ["/**"]`, "SECRET", "upstreams: {a.test: {credential: {secret: s}}}",
		"PORT", "type: port, ports: [80]", "USR", "type: fs, mount: /usr/bin, mode: write", "SURF", `type: browser, actions: [navigate], urls: ["*"]`, "SHOP", "type: browser, actions: [navigate, submit], urls: [a.test]",
		"TYPE", "type: desktop, actions: [keyboard], apps", "NOFORM", "type: browser, actions: [submit], urls: [a.test/x]",
		"ROOT", "within: [{type: root}]", "CLEAN", `when: '!("private" in run.labels)'`, "; ", "\n")
	for text, want := range map[string]string{
		"scope: [{ALL}]; SECRET": "",

		"scope: [{type: http, host: a.test, methods: [], paths: [/x]}]":               "scope[0] empty_entry",
		"scope: [{ONE}]; forbid: [{type: http, host: a.test}]":                        "scope[0] forbidden_entry",
		"scope: [{ALL}]; forbid: [{ONE}]":                                             "",
		"scope: [{ONE}, {ALL}]":                                                       "scope[0] covered_entry",
		"scope: [{ONE}, {ONE}]":                                                       "scope[1] covered_entry",
		"scope: [{ONE, labels: [private]}, {ALL}]":                                    "",
		"scope: [{ONE}, {ALL, when: 'has(run.metadata.a)'}]":                          "",
		"scope: [{ONE}, {ALL, max_requests: 1}]":                                      "",
		"scope: [{ONE, CLEAN}]":                                                       "scope[0] unset_label",
		"SECRET":                                                                      "upstreams.a.test unreached_upstream",
		"scope: [{ALL}]; budget: {sums: [{name: n, host: b.test, json: /a, max: 1}]}": "budget.sums[0] unreached_sum",

		"escalation: [{name: a, decision: deny}, {name: b, decision: ask, ROOT}]":                               "escalation[1] shadowed_rule",
		"escalation: [{name: a, decision: allow, within: [{ALL}]}, {name: b, decision: ask, within: [{ONE}]}]":  "escalation[1] shadowed_rule",
		"escalation: [{name: a, decision: allow, within: [{ONE}]}, {name: b, decision: ask, within: [{ALL}]}]":  "",
		"escalation: [{name: a, decision: allow, within: [{ALL}]}, {name: b, decision: deny, within: [{ONE}]}]": "escalation[1] shadowed_rule",
		"escalation: [{name: a, decision: allow, within: [{ONE}]}, {name: b, decision: deny}]":                  "",
		"escalation: [{name: a, decision: ask}]":                                                                "escalation[0] idle_rule",
		"escalation: [{name: a, decision: ask, ROOT}]; budget: {escalations: 0}":                                "escalation[0] idle_rule",
		"escalation: [{name: a, decision: ask, ROOT}]; forbid: [{type: root}]":                                  "escalation[0] forbidden_entry",
		"escalation: [{name: a, decision: ask, within: [{ONE}]}]; scope: [{ALL}]":                               "escalation[0] rule_inside_scope",
		"escalation: [{name: a, decision: ask, within: [{ONE}], hold: true}]; scope: [{ALL}]":                   "",
		"escalation: [{name: a, decision: allow, budget: {steps: 1}}]; budget: {steps: 1}":                      "escalation[0] self_extension",
		"escalation: [{name: a, decision: allow, budget: {steps: 1}}]; budget: {steps: 1, escalations: 1}":      "",
		"escalation: [{name: a, decision: allow, ROOT, max_ttl: 1h}]":                                           "escalation[0] self_extension",

		"scope: [{ALL}]; standing: [{USR}]; SECRET":                                 "standing[0] system_write_with_credential",
		"scope: [{ALL}]; every_step: [{type: fs, mount: /, mode: write}]; SECRET":   "every_step[0] system_write_with_credential",
		"scope: [{ALL}]; standing: [{type: fs, mount: /work, mode: write}]; SECRET": "",
		"scope: [{ALL}]; standing: [{USR}]":                                         "",
		"standing: [{ALL}]; SECRET":                                                 "standing[0] standing_credential",
		"scope: [{ALL}, {type: tcp, host: a.test, ports: [443]}]; SECRET":           "scope[1] tcp_with_credential",
		"scope: [{ONE, labels: [private]}, {PORT}]":                                 "scope[1] labelled_data_with_egress",
		"scope: [{ONE, labels: [private]}, {PORT, CLEAN}]":                          "",
		"scope: [{PORT, labels: [untrusted]}]":                                      "",
		"scope: [{PORT}]; forbid: [{type: port}]":                                   "scope[0] forbidden_entry",
		"scope: [{PORT}, {type: port, ports: ['*']}]":                               "scope[0] covered_entry",
		"scope: [{type: port, ports: []}]":                                          "scope[0] empty_entry",
		"scope: [{ONE, labels: [private]}]; standing: [{ANY}]":                      "standing[0] labelled_data_with_egress",
		"scope: [{ONE, labels: [private]}, {ANY, CLEAN}]":                           "",

		"scope: [{SHOP}]; SECRET; budget: {sums: [{name: n, host: a.test, form: a, max: 1}]}": "",
		"scope: [{SURF}]; SECRET":                                                   "scope[0] browser_with_credential",
		"scope: [{SHOP, labels: [private]}, {SURF}]":                                "scope[1] labelled_data_with_egress",
		"scope: [{SHOP}]; forbid: [{type: http, host: a.test}]":                     "scope[0] forbidden_entry",
		"scope: [{SHOP}, {NOFORM}]":                                                 "scope[1] covered_entry",
		"every_step: [{SHOP}]":                                                      "every_step[0] driver_in_every_step",
		"scope: [{SHOP}, {ALL}]; forbid: [{NOFORM}]":                                "",
		"scope: [{type: tcp, host: a.test, ports: [443]}]; forbid: [{NOFORM}]":      "forbid[0] forbid_only_browser",
		"scope: [{ALL}]; forbid: [{type: browser, urls: [a.test/x]}]":               "forbid[0] forbid_only_browser",
		"scope: [{ALL}]; forbid: [{type: browser, urls: [a.test/x]}, {ONE}]":        "",
		"scope: [{TYPE: [xedit, xfce4-terminal]}]":                                  "scope[0] desktop_terminal",
		"scope: [{TYPE: [xedit, xterm]}]; forbid: [{type: desktop, apps: [xterm]}]": "",
		"scope: [{type: desktop, actions: [screenshot], apps: [xterm]}]":            "",
		"escalation: [{name: a, decision: allow, within: [{TYPE: ['*']}]}]":         "escalation[0] desktop_terminal",
		"scope: [{type: tcp, host: a.robot.writ, ports: [9090]}]":                   "scope[0] traffic_to_driver",
	} {
		if got := warnings(parse(t, "version: 1\n"+short.Replace(text))); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAWarningNamesTheLineAsWritten(t *testing.T) {
	const yaml = "version: 1\nscope:\n  - {preset: pip}\n  - {type: root}\n  - {type: root}\n"
	for text, want := range map[string]string{
		yaml: "scope[2] (line 5)",
		"\ufeff" + strings.ReplaceAll(yaml, "\n", "\r\n"):                                                      "scope[2] (line 5)",
		"{\"version\": 1, \"scope\": [\n{\"preset\": \"pip\"},\n{\"type\": \"root\"},\n{\"type\": \"root\"}]}": "scope[2] (line 4)",
	} {
		if found := parse(t, text).Warnings(); len(found) != 1 || fmt.Sprint(found[0].Place) != want {
			t.Errorf("%q: got %v, want %s", text, found, want)
		}
	}
}
