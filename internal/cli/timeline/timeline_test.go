package timeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

var (
	noon    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	fetch   = ledger.Action{Protocol: "http", Method: "GET", Host: "billing.internal", Port: 443, Path: "/invoices/1", Credential: true}
	connect = ledger.Action{
		Protocol: "tcp", Host: "db.internal", Port: 5432, Code: "not_granted", Reason: "tcp db.internal:5432 is not granted",
		Needs: &capability.Capability{Type: capability.TCP, Host: "db.internal", Ports: capability.Ports{5432}},
	}
)

func TestShow(t *testing.T) {
	var (
		export, out strings.Builder
		tip         ledger.Tip
	)
	root := []capability.Capability{{Type: capability.Root}}
	for i, entry := range []ledger.Entry{
		{Kind: ledger.RunStarted, Run: "r1", PolicyName: "billing"},
		{Kind: ledger.StepGranted, Step: "s1", Name: "fetch", By: "agent", Capabilities: root, ExpiresAt: noon.Add(time.Minute)},
		{Kind: ledger.Use, Step: "s1", Action: fetch},
		{Kind: ledger.StepGranted, Step: "s2", Name: "\x1b[2J", ExpiresAt: noon.Add(time.Minute)},
		{Kind: ledger.Denial, Step: "s1", Action: connect},
		{Kind: ledger.Throttled, Sandbox: "b1", Count: 7},
		{Kind: ledger.StepRefused, Name: "more", Capabilities: root, Action: ledger.Action{Code: "forbidden"}},
		{Kind: ledger.StepExpired, Step: "s1"},
		{Kind: ledger.Gap, Sandbox: "b1"},
		{Kind: "later\nkind"},
		{Kind: ledger.EscalationRequested, Step: "s3", Name: "sudo", By: "agent", Rule: "r", Beyond: root, Action: ledger.Action{Reason: "a\nb"}},
		{Kind: ledger.EscalationDecided, Step: "s3", By: "ann", Decision: ledger.Approved, Raise: budget.Amounts{Steps: 2}, ExpiresAt: noon.Add(time.Minute)},
		{Kind: ledger.RunLabelled, Labels: []string{"private"}},
		{Kind: ledger.StepNarrowed, Step: "s3", Capabilities: root},
		{Kind: ledger.StandingChanged},
		{Kind: ledger.StepRevoked, Step: "s3", By: "ann"},
		{Kind: ledger.RunRevoked, By: "ann"},
	} {
		entry.Time = noon.Add(time.Duration(i) * time.Second)
		line, err := tip.Append(entry)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&export, "%s\r\n", line)
	}
	const want = `2026-03-01 UTC
12:00:00.000  #1    run r1 started under policy billing
12:00:01.000  #2    step "fetch" granted to agent until 12:01:00 (step:1, s1)
                      may root
12:00:02.000  #3      used GET billing.internal/invoices/1, with a credential
12:00:03.000  #4    step "\x1b[2J" granted until 12:01:00 (step:2, s2)
                    in step "fetch" (s1)
12:00:04.000  #5      DENIED tcp db.internal:5432: not granted
                    outside any step of sandbox b1
12:00:05.000  #6      DENIED 7 actions that came too fast to record
12:00:06.000  #7    step "more" REFUSED: forbidden
                      asked for root
12:00:07.000  #8    step "fetch" expired
12:00:08.000  #9    GAP: uses and denials of sandbox b1 may be missing
12:00:09.000  #10   later\nkind
12:00:10.000  #11   step "sudo" ESCALATES, asked by agent, under rule r (s3)
                      beyond the scope: root
                      in the agent's words: "a\nb"
12:00:11.000  #12   step "sudo" APPROVED by ann, until 12:01:00
                      raises the budget by steps=2
12:00:12.000  #13   the run is now labelled private
12:00:13.000  #14   step "sudo" narrowed
                      keeps root
12:00:14.000  #15   standing changed
                      keeps nothing
12:00:15.000  #16   step "sudo" REVOKED by ann
12:00:16.000  #17   the run was REVOKED by ann
The export has no signed head: it was cut off.
`
	if err := Show(display.To(&out), strings.NewReader(export.String()), time.UTC); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, out.String(), want)
	}
}

func TestReadNamesTheBadLine(t *testing.T) {
	for _, bad := range []string{"version: 1", `{"step":"x"}`, `{"kind":"use"`} {
		err := Read(strings.NewReader(`{"kind":"gap"}`+"\n"+bad), func(ledger.Entry, []byte) error { return nil })
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: not a ledger entry") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestDenialsAreListedOnceAndBounded(t *testing.T) {
	var (
		denials Denials
		out     strings.Builder
	)
	denials.Add(ledger.Entry{Kind: ledger.Use, Action: fetch})
	denials.Add(ledger.Entry{Kind: ledger.Denial, Action: connect})
	for port := range maxListed + 1 {
		denials.Add(ledger.Entry{Kind: ledger.Denial, Action: ledger.Action{Protocol: "udp", Host: "a.test", Port: port + 1}})
	}
	denials.Add(ledger.Entry{Kind: ledger.Denial, Action: connect})
	denials.Add(ledger.Entry{Kind: ledger.Throttled, Count: 10})
	denials.Print(display.To(&out))
	const first = `writ: denied tcp db.internal:5432: not granted, 2 times
      to allow it: --allow 'tcp db.internal:5432'
writ: denied udp a.test:1
`
	if got := out.String(); !strings.HasPrefix(got, first) || !strings.Contains(got, "writ: 12 more denials") || strings.Contains(got, "billing") {
		t.Errorf("got\n%s", got)
	}
}

func TestAHeldRequestIsNotPutInTheAgentsMouth(t *testing.T) {
	var out strings.Builder
	const held = `{"seq":1,"kind":"escalation.requested","command":"c1","reason":"a process needs it"}`
	err := Follow(display.To(&out), strings.NewReader(held), time.UTC)
	if got := out.String(); err != nil || !strings.Contains(got, "held request of the command c1") || strings.Contains(got, "agent's words") {
		t.Errorf("got %q and %v", got, err)
	}
}
