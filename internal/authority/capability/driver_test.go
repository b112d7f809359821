package capability_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// span is a box that is one metre on y and z.
func span(from, to float64) string { return fmt.Sprintf(`{"min":[%v,0,0],"max":[%v,1,1]}`, from, to) }

func arm(workspace, rest string) string {
	return "robot a workspace=[" + workspace + "] " + rest
}

const slow = "max_speed=0.5 max_force=10"

// restrictions reads entries of forbid, which may leave fields out, from JSON.
func restrictions(t *testing.T, text string) (entries list) {
	t.Helper()
	err := json.Unmarshal([]byte("["+text+"]"), &entries)
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i], err = entries[i].CanonicalForbid()
	}
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestDriversHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"Browser submit,NAVIGATE,submit https://B.test./%61 a.test:443,80 b.test/a": "browser navigate,submit a.test/** b.test/a",
		`browser navigate [::1]:8443/a=b * subresources=["HTTP://c.test/a&b c"]`:    `browser navigate */** [::1]:8443/a=b subresources=["c.test/a\u0026b%20c"]`,
		`browser navigate a.test subresources=[]`:                                   "browser navigate a.test/**",
		`browser subresources=["c.test"]`:                                           `browser subresources=["c.test/**"]`,
		`desktop pointer,keyboard b,a region={"width":3,"height":4,"x":1,"y":2}`:    `desktop keyboard,pointer a,b region={"x":1,"y":2,"width":3,"height":4}`,
		"robot a workspace=" + span(0, 1) + " " + slow:                              arm(span(0, 1), slow),
		"desktop launch a,*": "desktop launch *",
		arm(span(1, 2)+","+span(-0.1, 1e-7)+","+span(1, 2), "keep_out=[] "+slow): arm(`{"min":[-0.1,0,0],"max":[1e-7,1,1]},`+span(1, 2), slow),
	} {
		if got := parse(t, text); describe(got) != want || !reflect.DeepEqual(got, parse(t, want)) {
			t.Errorf("%s is %s, want %s", text, describe(got), want)
		}
	}
}

func TestMistakesInDriversAreRefused(t *testing.T) {
	for _, text := range []string{
		"browser", "browser navigate", "browser pointer a.test", "browser subresource a.test", "browser * a.test",
		"browser navigate file:///etc", "browser navigate /a", "browser navigate a.test/?q=1", "browser navigate a.test/../b",
		"browser navigate me@a.test", "browser navigate a.test:0", "browser navigate a.test max_requests=1",
		"browser navigate" + strings.Repeat(" a.test", capability.MaxDriverItems+1),
		"desktop pointer", "desktop navigate a", "desktop pointer /bin/a", "desktop pointer x*", "desktop pointer a,",
		`desktop pointer a region={"x":-1,"y":0,"width":1,"height":1}`, `desktop pointer a region={"x":0,"y":0,"width":0,"height":1}`,
		`desktop pointer a region={"x":9223372036854775807,"y":0,"width":1,"height":1}`,
		"robot a " + slow, "robot * workspace=[] " + slow, arm(span(0, 1), "max_speed=1"), arm(span(0, 1), "max_speed=-1 max_force=1"),
		arm(span(1, 1), slow), arm(span(0, 1e9), slow), arm(span(0, 1), "keep_out=["+span(1, 0)+"] "+slow),
		arm(`{"max":[1,1,1]}`, slow), arm(`{"min":[0,0],"max":[1,1,1]}`, slow), arm(`{"min":[0,0,0,0],"max":[1,1,1]}`, slow), arm(`{"min":[0,0,null],"max":[1,1,1]}`, slow),
	} {
		if c, err := capability.ParseAllow(text); err == nil {
			t.Errorf("%s is accepted, as %s", text, c)
		}
	}
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for field := range 5 {
			c := parse(t, arm(span(0, 1), "keep_out=["+span(0, 1)+"] "+slow))[0]
			*[]*float64{&c.MaxSpeed, &c.MaxForce, &c.Workspace[0].Min[1], &c.Workspace[0].Max[2], &c.KeepOut[0].Max[0]}[field] = bad
			if _, err := c.Canonical(); err == nil {
				t.Errorf("%v is accepted in field %d", bad, field)
			}
		}
	}
}

func TestWhatGrantsNothingGetsNoDriver(t *testing.T) {
	for _, c := range (list{
		{Type: capability.Browser, Actions: []string{}, URLs: []string{"a.test/**"}},
		{Type: capability.Desktop, Actions: []string{capability.Pointer}, Apps: []string{}},
	}) {
		if beyond, _ := capability.Uncovered(list{c}, list{}); len(beyond) > 0 || capability.Names(list{c}, c.Type) {
			t.Errorf("%s is beyond an empty scope, or holds its driver", c)
		}
	}
}

func TestWhatOfADriverIsBeyond(t *testing.T) {
	const corner = ` region={"x":0,"y":0,"width":10,"height":10}`
	scope := parse(t, `browser navigate a.test subresources=["c.test/js/**"]`, "browser submit a.test:80/f", "browser submit a.test:443/f", "* d.test",
		"desktop pointer *"+corner, "desktop keyboard a", arm(span(0, 4), "keep_out=["+span(2, 3)+"] "+slow))
	for wanted, want := range map[string]string{
		`browser navigate,submit a.test/f subresources=["a.test/x","c.test/js/a"]`: "",
		"browser navigate,submit a.test/f a.test/g":                                "browser submit a.test/g",
		`browser navigate a.test subresources=["c.test"]`:                          `browser subresources=["c.test/**"]`,
		"desktop pointer,keyboard a" + corner:                                      "",
		"desktop pointer,keyboard a":                                               "desktop pointer a",
		arm(span(0, 2), slow):                                                      "",
		arm(span(0, 2.5), "keep_out=["+span(2, 2.5)+"] "+slow):                     "",
	} {
		if beyond, err := capability.Uncovered(parse(t, wanted), scope); err != nil || describe(beyond) != want {
			t.Errorf("of %s, %q is beyond (%v)", wanted, describe(beyond), err)
		}
	}
	for _, wanted := range []string{
		"browser navigate c.test/js/a", "browser navigate a.test:8443/", "browser navigate d.test/", "GET a.test/", "desktop keyboard *",
		arm(span(0, 2.5), slow), arm(span(0, 1), "max_speed=0.6 max_force=10"), arm(span(0, 1), "max_speed=0.5 max_force=11"),
	} {
		if beyond, err := capability.Uncovered(parse(t, wanted), scope); err != nil || describe(beyond) != wanted {
			t.Errorf("of %s, only %q is beyond (%v)", wanted, describe(beyond), err)
		}
	}
}

func TestForbidBindsABrowser(t *testing.T) {
	a := capability.Authority{Allow: parse(t, "browser navigate,submit,download *.test:*", "GET a.test"), Forbid: restrictions(t, `
		{"type": "http", "host": "b.test"}, {"type": "tcp", "host": "c.test"}, {"type": "http", "methods": ["POST"], "paths": ["/pay"]},
		{"type": "browser", "urls": ["a.test/admin/**", "a.test:8443/one"]}, {"type": "browser", "actions": ["submit"], "urls": ["d.test"]},
		{"type": "browser", "actions": ["navigate"], "urls": ["e.test"]}`)}
	driver, gateway := a.PrepareBrowser(), a.Browsing()
	for text, want := range map[string]string{
		"navigate GET a.test/": allowed, "navigate GET b.test/": forbidden, "subresource GET c.test:81/": forbidden,
		"navigate GET a.test/pay": allowed, "submit POST a.test/PAY": forbidden,
		"navigate GET a.test:81/Admin;x/": forbidden, "submit PUT a.test/admin": forbidden,
		"navigate GET a.test:8443/one": forbidden, "navigate GET a.test/one": allowed,
		"navigate GET d.test/": allowed, "submit POST d.test/": forbidden, "subresource GET e.test/": forbidden,
	} {
		action, sent, _ := strings.Cut(text, " ")
		if first, second := verdict(driver.Check(action, request(t, sent))), verdict(gateway.CheckHTTP(request(t, sent))); first != want || second != want {
			t.Errorf("%s is %s by the driver and %s by the gateway, want %s", text, first, second, want)
		}
	}
	if verdict(a.CheckHTTP(request(t, "GET a.test/admin"))) != allowed || verdict(a.CheckHTTP(request(t, "GET d.test/"))) != notGranted {
		t.Error("a browser's entries bear on the step's own requests")
	}
}

func TestDriversThatAreWhollyForbidden(t *testing.T) {
	forbid := restrictions(t, `{"type": "http", "host": "b.test"}, {"type": "browser", "actions": ["navigate"], "urls": ["a.test/admin/**"]},
		{"type": "desktop", "apps": ["xterm"]}, {"type": "desktop", "actions": ["clipboard"]},
		{"type": "robot", "arm": "b"}, {"type": "robot", "workspace": [`+span(2, 4)+`]}`)
	if got, want := describe(forbid[2:]), "desktop * xterm; desktop clipboard *; robot b; robot * workspace=["+span(2, 4)+"]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for text, want := range map[string]bool{
		"browser navigate,submit b.test:81": true, "browser navigate a.test/admin/x": true, "browser navigate a.test": false,
		"browser navigate,submit a.test/admin": false, `browser subresources=["a.test/admin"]`: true, `browser subresources=["a.test"]`: false,
		"desktop pointer xterm": true, "desktop clipboard *": true, "desktop pointer *": false,
		arm(span(2, 3), slow): true, arm(span(1, 3), slow): false, "robot b workspace=[" + span(0, 1) + "] " + slow: true,
	} {
		if refused, err := capability.WhollyForbidden(parse(t, text), forbid); err != nil || len(refused) > 0 != want {
			t.Errorf("%s: want %t (%v)", text, want, err)
		}
	}
}

func TestOverlapOfDrivers(t *testing.T) {
	for pair, want := range map[[2]string][2]bool{ // whether each, as a grant, overlaps the other
		{"browser navigate a.test", "GET a.test/x"}:            {true, true},
		{"browser navigate a.test", "tcp a.test:443"}:          {true, true},
		{"browser submit a.test", "mcp a.test x"}:              {true, true},
		{`browser subresources=["*.test"]`, "GET a.test/x"}:    {true, true},
		{"browser navigate a.test", "POST a.test/x"}:           {},
		{"browser navigate a.test", "GET a.test:81/x"}:         {},
		{"browser submit a.test", "GET a.test/x"}:              {true, false},
		{"browser submit a.test", "browser navigate a.test/X"}: {true, false},
		{"browser upload a.test", "browser submit a.test"}:     {true, true},
		{"browser clipboard a.test", "browser clipboard *"}:    {true, true},
		{"browser clipboard a.test", "browser submit a.test"}:  {},
		{"browser clipboard a.test", "desktop clipboard *"}:    {},
		{"desktop pointer *", "desktop keyboard,pointer a"}:    {true, true},
		{"desktop pointer a", "desktop pointer b"}:             {},
		{arm(span(0, 2), slow), arm(span(1, 3), slow)}:         {true, true},
		{arm(span(0, 1), slow), arm(span(1, 3), slow)}:         {},
	} {
		both := parse(t, pair[:]...)
		if got := [2]bool{capability.Overlaps(both[0], both[1]), capability.Overlaps(both[1], both[0])}; got != want {
			t.Errorf("%s: got %v, want %v", pair, got, want)
		}
	}
}
