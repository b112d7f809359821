package learn_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/learn"
)

func TestDriversAreCutToWhatWasDone(t *testing.T) {
	const arm = `robot a workspace=[{"min":[0,0,0],"max":[1,1,1]}] max_speed=1 max_force=1`
	run := historytest.Start(t, `
scope:
  - {type: browser, actions: [navigate, submit, upload], urls: [a.test], subresources: ["c.test:443"], labels: [private]}
  - {type: desktop, actions: [pointer, keyboard, launch], apps: ["*"]}
  - {type: robot, arm: a, workspace: {min: [0, 0, 0], max: [1, 1, 1]}, max_speed: 1, max_force: 1}
every_step: [{type: http, host: "*", methods: [GET], paths: ["/**"]}]
upstreams: {a.test: {credential: {secret: a}}, b.test: {credential: {secret: b}}}`).
		Step("s", `browser navigate,submit,upload a.test subresources=["c.test:443"]`, "desktop pointer,keyboard,launch *", arm).
		Use("s", "browser navigate a.test/item/1", "browser navigate a.test/item/2", "browser submit a.test/order").
		Browse("s", "GET a.test/item/1", "GET a.test/item/2", "POST a.test/order", "GET c.test/a.js", "GET c.test/b.js").
		Use("s", "desktop pointer x", "desktop keyboard x", "GET a.robot.writ/", arm).
		Deny("", "browser navigate d.test/7").Deny("", "GET b.robot.writ/")
	d := draft(t, learn.Options{}, run)
	expect(t, []int64{int64(len(d.Policy.Scope)), int64(len(d.Policy.EveryStep)), int64(len(d.Policy.Upstreams)), *d.Policy.Budget.Requests, *d.Policy.Budget.BytesOut}, "[3 0 1 6 2000]")
	if !strings.Contains(d.YAML, "# asked for; used only as desktop keyboard,pointer x\n") {
		t.Error(d.YAML)
	}

	p := draft(t, learn.Options{Used: true, Wildcards: true, Denials: true}, run).Policy
	expect(t, strings.Join(withTerms(p.Scope), "\n"), `browser navigate a.test/item/*[private]
browser submit a.test/order[private]
browser subresources=["c.test:443/a.js","c.test:443/b.js"][private]
desktop keyboard,pointer x[]
`+arm+`[]
browser navigate d.test/*[]`)
	expect(t, len(p.Standing), "0")
}
