package replay_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
)

func TestReplayOfDrivers(t *testing.T) {
	const (
		arm = `robot a workspace=[{"min":[0,0,0],"max":[1,1,1]}] max_speed=1 max_force=1`
		all = `scope:
- {type: browser, actions: [navigate, submit], urls: [a.test], subresources: [c.test]}
- {type: desktop, actions: [pointer], apps: [x], region: {x: 0, y: 0, width: 9, height: 9}}
- {type: robot, arm: a, workspace: {min: [0, 0, 0], max: [1, 1, 1]}, max_speed: 1, max_force: 1}
`
	)
	run := historytest.Start(t, all).
		Step("s", `browser navigate,submit a.test subresources=["c.test"]`, `desktop pointer x region={"x":0,"y":0,"width":9,"height":9}`, arm).
		Use("s", "browser submit a.test/f").Browse("s", "POST a.test/f", "GET c.test/js").Deny("s", "browser navigate b.test/"). // 4 to 7
		Use("s", "desktop pointer x").Deny("s", "desktop pointer x").Deny("s", "desktop pointer y").                             // 8 to 10
		Use("s", "GET a.robot.writ/", arm).Deny("s", arm)                                                                        // 11 to 13
	for more, want := range map[string]string{
		"":                      "",
		"budget: {requests: 3}": "",
		"budget: {requests: 2}": "#11 1x GET a.robot.writ/: allowed -> denied",
		"every_step: [{type: http, host: b.test, methods: [GET], paths: [/]}]":   "",
		"every_step: [{type: browser, actions: [navigate], urls: [b.test]}]":     "#7 1x browser navigate b.test/: denied -> allowed",
		"forbid: [{type: http, methods: [POST]}]":                                "#5 1x POST a.test/f from the browser: allowed -> denied",
		"forbid: [{type: browser, urls: [c.test]}]":                              "#6 1x GET c.test/js from the browser: allowed -> denied",
		"forbid: [{type: browser, actions: [submit]}]":                           "#4 1x browser submit a.test/f: allowed -> denied; #5 1x POST a.test/f from the browser: allowed -> denied",
		"forbid: [{type: http, methods: [POST], form: {n: {min: 2}}}]":           "#5 1x POST a.test/f from the browser: allowed -> unclear",
		"every_step: [{type: desktop, actions: [pointer], apps: [x]}]":           "#9 1x desktop pointer x: denied -> allowed",
		"every_step: [{type: desktop, actions: [pointer], apps: [y]}]":           "#10 1x desktop pointer y: denied -> allowed",
		"forbid: [{type: robot, workspace: {min: [0, 0, 0.5], max: [1, 1, 1]}}]": "#12 1x robot move a: allowed -> unclear; #13 1x robot move a: denied -> unclear",
	} {
		if _, got := play(t, run, all+more); strings.Join(got, "; ") != want {
			t.Errorf("%s:\ngot  %s\nwant %s", more, strings.Join(got, "; "), want)
		}
	}
}
