package advice_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/advice"
	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const arm = `robot a workspace=[{"min":[0,0,0],"max":[1,2,3]}] keep_out=[{"min":[0,0,0],"max":[0.5,1,1]}] max_speed=0.25 max_force=40`

func TestWhatCarvesADriver(t *testing.T) {
	d := parse(t, `forbid: [{type: http, methods: [POST], paths: [/pay]}, {type: browser, actions: [download]}, {type: browser, urls: [b.test/admin]},
  {type: desktop, apps: [xterm]}, {type: robot, workspace: {min: [0, 0, 2], max: [1, 1, 9]}}, {type: robot, arm: b}]`)
	for flag, want := range map[string]string{
		"browser navigate a.test": "", "browser submit a.test": "forbid[0]", "browser download a.test:81": "forbid[1]",
		`browser navigate a.test subresources=["b.test:81"]`: "forbid[2]", "GET b.test": "",
		"desktop pointer *": "forbid[3]", "desktop pointer xedit": "", arm: "forbid[4]",
	} {
		x, err := d.Explain(policy.Request{Step: "s", Capabilities: historytest.Allow(t, flag)}, policy.State{})
		if err != nil {
			t.Fatal(err)
		}
		var places []string
		for _, c := range x.Capabilities[0].CarvedBy {
			places = append(places, c.Field)
		}
		if got := strings.Join(places, " "); got != want {
			t.Errorf("%s is carved by %q, want %q", flag, got, want)
		}
	}
}

func TestMeaning(t *testing.T) {
	for flag, want := range map[string]string{
		"GET a.test": "", "browser navigate a.test": "", "desktop keyboard xedit": "",
		"browser submit a.test":  "the browser may send any data to those URLs, any number of times",
		"desktop keyboard xterm": "typing into a terminal runs any command on the desktop",
		arm:                      "the arm may move at up to 0.25 m/s, and press with up to 40 N|inside x 0 to 1, y 0 to 2, z 0 to 3 m|but not in x 0 to 0.5, y 0 to 1, z 0 to 1 m",
	} {
		if got := strings.Join(advice.Meaning(historytest.Allow(t, flag)[0]), "|"); got != want {
			t.Errorf("%s means %q", flag, got)
		}
	}
}
