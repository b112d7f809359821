//go:build linux

package cli_test

import (
	"regexp"
	"testing"
)

func TestRevokeFindsARun(t *testing.T) {
	for prefix, c := range map[string]struct {
		status int
		says   string
	}{"stp": {137, "the step was revoked"}, "run": {125, "the run was revoked"}} {
		t.Run(prefix, func(t *testing.T) {
			u := newUser(t)
			p := u.start("run", "--name", "idler", "sh", "-c", idle)
			p.expect("ready")
			follower := u.start("ledger", "follow", regexp.MustCompile(`run\w+`).FindString(u.output("ledger", "list")))
			follower.expect(`step "idler" granted`)
			id := regexp.MustCompile(prefix + `\w+`).FindString(follower.String())
			if got := u.output("revoke", id); !regexp.MustCompile(id + ` is revoked$`).MatchString(got) {
				t.Errorf("got %q", got)
			}
			p.expectExit(c.status)
			p.expect(c.says)
			follower.expectExit(0)
			follower.expect("REVOKED")
			u.expectNothingLeft()
		})
	}
}

func TestStepsThatAreNotRenewedSayWhy(t *testing.T) {
	for want, flags := range map[string][]string{
		"budget refused to renew":          {"--name", "long"},
		"an escalated step is not renewed": {"--allow", "root", "--escalate", "why"},
	} {
		u := newUser(t)
		policy := u.file(`{version: 1, budget: {steps: 1, max_ttl: 2s}, escalation: [{name: r, within: [{type: root}], decision: allow}]}`)
		p := u.start(append(append([]string{"run", "--policy", policy}, flags...), "sleep", "1000")...)
		p.expectExit(137)
		p.expect(want)
	}
}

func TestDeniedStepRunsNothing(t *testing.T) {
	u := newUser(t)
	policy := u.file(`{version: 1, escalation: [{name: r, within: [{type: root}], decision: ask}]}`)
	p := u.start("run", "--policy", policy, "--allow", "root", "--escalate", "why", "true")
	u.output("approve", p.waitingStep(), "--deny", "--reason", "not today")
	p.expectExit(125)
	p.expect("not today")
}
