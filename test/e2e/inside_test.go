//go:build linux

package e2e_test

import (
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const (
	fromInside = "steps_from_inside: true\nstanding: [{type: fs, mount: /work, mode: write}]\n"
	// sleeper says when it runs.
	sleeper = `sh -c 'echo ready; exec sleep 1000'`
)

func (b *box) exits(script string, code int, text string) {
	b.t.Helper()
	result := b.try("", script)
	contains(b.t, result.Stdout+result.Stderr, text)
	equal(b.t, result.ExitCode, code)
}

func (b *box) awaitEntries(kind ledger.Kind, count int) []ledger.Entry {
	b.t.Helper()
	eventually(b.t, "the ledger had "+string(kind), func() bool { return len(b.entries(kind)) >= count })
	return b.entries(kind)
}

func TestInsideStepHoldsWhatItAskedFor(t *testing.T) {
	api := newUpstream(t, nil)
	b := newBox(t, api.policy()+fromInside)
	equal(t, b.run("", "writ step run --name fetch --allow 'GET api.test/a' -- "+status("https://api.test/a")), "200")
	equal(t, len(b.entries("step.closed")), 1)
	contains(t, string(b.export()), `"fetch"`)
	equal(t, b.run("", "writ step run --allow 'GET api.test/a' -- "+status("https://api.test/b")), "403")
	equal(t, b.run("", status("https://api.test/a")), "403")
	equal(t, api.received(), "GET api.test/a")

	equal(t, b.run("", "cd /work; mkdir out; cd out; writ step run --write . -- sh -c 'pwd >made'; cat made"), "/work/out")
	b.exits("cd /work/out; writ step run -- pwd", 0, `cannot see "/work/out"`)
	b.exits("writ step run -- cat /work/out/made", 1, "No such file")
	equal(t, b.run("", "writ step run --allow root -- sh -c 'echo $(id -u) $HOME'"), "0 /root")
	equal(t, b.run("", `printf 'step: filed\ncapabilities: [{type: root}]' >/tmp/step; writ step run --step /tmp/step -- id -u`), "0")
}

func TestInsideCommandBehavesLikeAChild(t *testing.T) {
	b := newBox(t, anyFiles+fromInside)
	equal(t, b.run("", `echo in | GREETING=hello writ step run -- sh -c 'cat; echo $GREETING; echo err >/dev/stderr' 2>&1 | cat`), "in\nhello\nerr")
	equal(t, b.run("", `printf 'a\nb\n' | { writ step run -- true; cat; }`), "a\nb")
	equal(t, b.run("", `writ step run -- printf %s $'\xff' | od -An -tx1`), "ff")
	equal(t, b.run("", `writ step run -- yes | head -1`), "y")
	equal(t, b.run("", `for i in $(seq 8); do writ step run -- echo ok & done | grep -c ok`), "8")
	b.exits("writ step run -- sh -c 'exit 7'", 7, "")
	b.exits("writ step run -- no-such-program", 127, "command not found")

	s := b.talk("", `exec writ step run -- sh -c 'trap "exit 9" TERM; echo ready; sleep 1000 & wait'`)
	s.until("ready")
	ok(t, b.Signal(ctx, b.ID, s.ID, "TERM"))
	equal(t, (<-s.exit).ExitCode, 9)
}

func TestInsideCommandGetsATerminal(t *testing.T) {
	b := newBox(t, anyFiles+fromInside)
	request := shell("", `before=$(stty -g); writ step run -- sh -c 'stty size </dev/tty; cat; echo ended'
writ step run -- `+sleeper+`; echo status $?; test "$before" = "$(stty -g)"`)
	request.Terminal = &client.Terminal{Rows: 31, Cols: 97}
	s := b.talkTo(request)
	s.until("31 97")
	s.send("\x04")
	s.until("ended")
	s.until("ready")
	s.send("\x03")
	s.until("status 130")
	equal(t, (<-s.exit).ExitCode, 0)
}

func TestInsideStepClosesWhenItsCallerGoes(t *testing.T) {
	b := newBox(t, anyFiles+fromInside)
	// The pipe ends only when the command, which holds it too, is dead.
	b.run("", `{ writ step run -- `+sleeper+` & echo $!; } | { read a; read b; kill -KILL ${a/ready} ${b/ready}; cat; }`)
	b.awaitEntries("step.closed", 1)
}

func TestInsideStepIsRenewedUnlessItHasATTL(t *testing.T) {
	b := newBox(t, anyFiles+fromInside+"budget: {max_ttl: 4s, steps: 3}")
	b.exits("writ step run --ttl 2s -- sleep 1000", 137, "the step ended before the command did: it expired")
	b.exits("writ step run -- sleep 1000", 137, "budget_exhausted")
}

func TestC6AnEscalatedStepFromInsideEndsAtItsRulesTTL(t *testing.T) {
	b := newBox(t, fromInside+"budget: {escalations: 3}\nescalation: [{name: brief, within: [{type: root}], decision: allow, max_ttl: 4s}]")
	b.exits("writ step run --allow root --escalate why -- sleep 1000", 137, "an escalated step is not renewed")
	equal(t, b.itsRun().Spent.Escalations, 1)
}

func TestInsideRefusalsSayWhy(t *testing.T) {
	b := newBox(t, anyFiles+fromInside)
	for script, text := range map[string]string{
		"writ step run --allow 'GET api.test' -- true":                      "escalation_required",
		"writ step run --allow 'GET api.test' --escalate why -- true":       "escalation_denied",
		"writ step run --preset pip -- true":                                "pypi.org",
		"writ step run --allow nonsense -- true":                            "nonsense",
		"writ step run --ttl 1500ms -- true":                                "whole number",
		"writ step run --step /dev/zero -- true":                            "larger than 64 KiB",
		"writ step run --step /dev/null --name x -- true":                   "no other flag",
		"echo '{step: x, other: 1}' | writ step run --step /dev/stdin true": "other",
		"writ step run": "name a command",
		"writ approve":  "the only command",
	} {
		b.exits(script, 125, text)
	}
	equal(t, len(b.entries("step.granted")), 0)
	newBox(t, anyFiles).exits("writ step run -- true", 125, "steps_from_inside: true")
}

func TestOnlyStandingAsksFromInside(t *testing.T) {
	const onlyStanding = "only a standing process"
	b := newBox(t, anyFiles+fromInside)
	b.fails(b.open(), "writ step run -- true", "inside a step")
	b.exits("writ step run --allow root --write / -- writ step run -- true", 125, "inside a step")

	kernel := b.talk("", repl)
	equal(t, kernel.ask("writ step run -- echo ran"), "ran")
	step := must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "adopter", Adopt: kernel.PID}))(t)
	contains(t, kernel.ask("writ step run -- echo ran"), onlyStanding)
	equal(t, b.run("", "writ step run -- echo ran"), "ran")
	b.close(step.ID)
	equal(t, kernel.ask("writ step run -- echo ran"), "ran")
}

func TestInsideEscalationWaitsForAPerson(t *testing.T) {
	b := newBox(t, fromInside+"escalation: [{name: person, within: [{type: root}], decision: ask}]")
	approver := b.WithKey(must(b.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "approver"}))(t).Key)
	const script = "exec writ step run --allow root --escalate 'to install' -- id -u"

	s := b.talk("", script)
	must(approver.Approve(ctx, b.awaitEntries("escalation.requested", 1)[0].Step, client.Approval{}))(t)
	equal(t, s.line(), "0")
	equal(t, (<-s.exit).ExitCode, 0)

	s = b.talk("", script)
	abandoned := b.awaitEntries("escalation.requested", 2)[1].Step
	ok(t, b.Signal(ctx, b.ID, s.ID, "INT"))
	equal(t, (<-s.exit).ExitCode, 130)
	must(approver.Approve(ctx, abandoned, client.Approval{}))(t)
	b.awaitEntries("step.closed", 2)
}

func TestInsideStepsAreBounded(t *testing.T) {
	b := newBox(t, anyFiles+fromInside)
	s := b.talk("", `for i in $(seq 32); do writ step run -- `+sleeper+` & done; wait`)
	for range 32 {
		equal(t, s.line(), "ready")
	}
	b.exits("writ step run -- true", 125, "which is the limit")
	ok(t, b.Signal(ctx, b.ID, s.ID, "KILL"))
	eventually(t, "there was room again", func() bool { return b.try("", "writ step run -- true").ExitCode == 0 })
}
