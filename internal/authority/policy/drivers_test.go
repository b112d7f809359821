package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const driverPolicy = `version: 1
scope:
  - {type: browser, actions: [navigate], urls: ["https://shop.test/pricing"], subresources: [cdn.test]}
  - {type: desktop, actions: [pointer, keyboard], apps: [xedit], region: {x: 0, y: 0, width: 800, height: 600}}
  - type: robot
    arm: ur5e
    workspace: {min: [-0.8, -0.8, 0], max: [0.8, 0.8, 1]}
    keep_out: [{min: [0.3, 0.1, 0], max: [0.6, 0.4, 0.3]}]
    max_speed: 0.25
    max_force: 40
forbid: [{type: browser, actions: [upload]}, {type: desktop, apps: [xterm]}, {type: robot, workspace: [{min: [-1, -1, 0.9], max: [1, 1, 2]}]}]
`

func reach(to, speed float64) string {
	return fmt.Sprintf(`robot a workspace=[{"min":[0,0,0],"max":[%v,1,1]}] max_speed=%v max_force=10`, to, speed)
}

func TestDriversAreRead(t *testing.T) {
	p := mustParse(t, driverPolicy)
	checkRoundTrip(t, policy.Parse, p)
	if got := fmt.Sprint(p.Drivers(), mustParse(t, "escalation: [{name: a, decision: deny, within: [{type: desktop, actions: [launch], apps: [a]}]}]").Drivers()); got != "[browser desktop] []" {
		t.Errorf("the drivers are %s", got)
	}
	edit := func(from, to string) string { return strings.Replace(driverPolicy, from, to, 1) }
	checkFaults(t, policy.Parse, map[string]string{
		edit("navigate", "click"):                        "line 3: scope[0].actions[0]",
		edit("https://shop", "ftp://a"):                  "only http and https",
		edit("x: 0", "x: 0.5"):                           "whole number of pixels",
		edit("0.25", "NaN"):                              "scope[2].max_speed",
		edit("0.25", "0"):                                "must be above 0",
		edit("[0.3, 0.1", "[NaN, 0.1"):                   "scope[2].keep_out[0]: a box needs min below max",
		edit("[0.8, 0.8", "[Inf, 0.8"):                   "scope[2].workspace: a box needs min below max",
		edit("0.8, 1]", "0,8, 1]"):                       "scope[2].workspace.max",
		edit("[upload]", "[]"):                           "ambiguous in forbid",
		edit("robot, work", "robot, max_speed: 1, work"): "no meaning in forbid",

		"upstreams: {Browser.WRIT.: {origin: 'http://127.0.0.1:1'}}":                                                                                   "those of the sandbox's drivers",
		"upstreams: {a.robot.writ: {credential: {secret: a}}}":                                                                                         "those of the sandbox's drivers",
		"escalation: [{name: a, decision: ask, hold: true, within: [{type: browser, actions: [submit], urls: [a]}]}]":                                  "only those can be lent",
		"escalation: [{name: a, decision: deny, within: [{type: desktop, actions: [pointer], apps: [a], region: {x: 0, y: 0, width: 1, height: 1}}]}]": "no effect in a rule that denies",
	})
}

func TestLabelsPassBetweenBrowsersAndTraffic(t *testing.T) {
	manyOrigins := ""
	for i := range 20 {
		manyOrigins += fmt.Sprintf(", h%d.many.test: {origin: 'http://127.0.0.1:1'}", i)
	}
	e := compile(t, `
scope: [<browser navigate,submit *:*>, <* *:*>, <tcp *:*>,
  <GET a.test/secret|labels: [a]>, <browser navigate b.test/secret subresources=["c.test"]|labels: [b]>, <browser navigate *.many.test|labels: [c]>]
upstreams: {a.test: {origin: 'http://127.0.0.1:1'}, b.test: {origin: 'http://127.0.0.1:1'}`+manyOrigins+"}", "")
	for text, want := range map[string]string{
		"browser navigate a.test/secret": "[a]", "browser submit a.test/secret": "[a]", `browser subresources=["a.test"]`: "[a]",
		"browser navigate a.test:81/secret": "[a]", "browser navigate a.test/public": "[]",
		"GET b.test/SECRET": "[b]", "tcp b.test:443": "[b]", "GET c.test/x": "[b]", "GET c.test:81/x": "[]",
		"GET b.test:81/secret": "[b]", "browser navigate b.test:81/secret": "[b]", "GET b.test:81/public": "[]", "GET h19.many.test:81/": "[c]",
	} {
		if got := fmt.Sprint(mustDecide(t, e, asking(t, text), fresh, "granted").Labels); got != want {
			t.Errorf("%s labels the run %s, want %s", text, got, want)
		}
	}
}

func TestARunsScopeCutsDrivers(t *testing.T) {
	const text = "scope: [<GET a.test|labels: [private]>, <desktop pointer a,b>]\nevery_step: [<browser submit a.test>]"
	e := compile(t, text, "scope: [<desktop pointer a>]")
	mustDecide(t, e, asking(t, "desktop pointer b"), fresh, policy.CodeEscalationRequired)
	if d := mustDecide(t, e, asking(t, "desktop pointer a"), fresh, "granted"); capability.Names(d.Authority.Allow, capability.Browser) || d.Labels != nil {
		t.Errorf("a run without a browser gets %+v", d)
	}
	d := mustDecide(t, compile(t, text, "scope: [<browser submit a.test/f>]"), asking(t), fresh, "granted")
	if a := d.Authority.Browsing(); !allows(t, a, "GET", "a.test", "/f") || allows(t, a, "GET", "a.test", "/g") || fmt.Sprint(d.Labels) != "[private]" {
		t.Errorf("a run that may submit, and so read, gets %+v", d)
	}
}

func TestDriversEscalate(t *testing.T) {
	e := compile(t, `
scope: [<browser navigate shop.test>, <`+reach(1, 1)+`>]
forbid: [{type: http, host: never.test}]
escalation:
  - {name: no-pay, decision: deny, within: [<POST shop.test/pay>, <browser submit shop.test/close>, <browser clipboard *>, <desktop keyboard xterm>]}
  - {name: bank, decision: ask, within: [<GET bank.test>]}
  - {name: any, decision: allow, within: [<browser navigate,submit,clipboard *>, <* *>, <desktop keyboard *>, <`+reach(2, 1)+`>]}`, "")
	for text, want := range map[string]string{
		"browser navigate,submit shop.test/order": "allow any", `browser navigate shop.test subresources=["cdn.test"]`: "allow any",
		"browser submit shop.test": "deny no-pay", "browser submit shop.test/pay": "deny no-pay", "POST shop.test/close": "deny no-pay",
		"browser clipboard shop.test": "deny no-pay", "GET shop.test/close": "allow any", "browser navigate never.test": policy.CodeForbidden,
		"browser navigate bank.test": "ask any", "browser submit bank.test": "ask any", "browser download shop.test": "deny",
		"desktop keyboard xedit": "allow any", "desktop keyboard *": "deny no-pay",
		reach(1, 1): "granted", reach(2, 1): "allow any", reach(3, 1): "deny", reach(1, 2): "deny",
	} {
		mustDecide(t, e, escalating(t, "", "", text), fresh, want)
	}
	if _, err := e.Decide(asking(t, reach(3, 1)), fresh); !strings.Contains(fmt.Sprint(err), "the policy has "+reach(1, 1)) {
		t.Errorf("a wider envelope gives %v", err)
	}
	asked := escalating(t, "", "", "browser navigate bank.test/a")
	approved := *mustDecide(t, e, asked, fresh, "ask any").Escalation
	if d, err := e.Redecide(asked, approved, fresh); err != nil || !allows(t, d.Authority.Browsing(), "GET", "bank.test", "/a") || allows(t, d.Authority, "GET", "bank.test", "/a") {
		t.Errorf("the approval gives %+v, %v", d, err)
	}
	if _, err := e.Redecide(escalating(t, "", "", "browser navigate,submit bank.test/a"), approved, fresh); codeOf(err) != policy.CodeEscalationRequired {
		t.Errorf("more than was approved gives %v", err)
	}
}

func TestALabelNarrowsDrivers(t *testing.T) {
	const clean = `|when: '!("private" in run.labels)'>`
	e := compile(t, `scope: [<browser navigate a.test>, <desktop screenshot *>, <`+reach(1, 1)+`>,
  <browser navigate,submit *`+clean+`, <desktop clipboard *`+clean+`, <`+reach(2, 1)+clean+`]`, "")
	for text, want := range map[string]string{
		`browser navigate,submit a.test b.test subresources=["c.test"]`: "browser navigate a.test/**",
		`browser navigate b.test subresources=["a.test/js","c.test"]`:   `browser subresources=["a.test/js"]`,
		"desktop clipboard,screenshot a":                                "desktop screenshot a",
		reach(1, 1):                                                     reach(1, 1),
		reach(2, 1):                                                     "",
	} {
		granted := mustDecide(t, e, asking(t, text), fresh, "granted").Authority.Allow
		if kept, err := e.Requalify(granted, nil, labelled("private")); err != nil || shown(kept.Allow) != want {
			t.Errorf("of %s, %q is kept (%v)", text, shown(kept.Allow), err)
		}
	}
}

func TestManyURLsAreNotTooComplex(t *testing.T) {
	text, wanted := "scope:\n", "browser navigate,submit"
	for i := range 1000 {
		text += fmt.Sprintf("- {type: browser, actions: [navigate, submit], urls: [site%d.example.test/pages/**], labels: [a]}\n", i)
		if i < capability.MaxDriverItems {
			wanted += fmt.Sprintf(" site%d.example.test/pages/a", i)
		}
	}
	mustDecide(t, compile(t, text, ""), asking(t, wanted), fresh, "granted")
}
