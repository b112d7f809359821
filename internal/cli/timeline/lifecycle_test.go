package timeline

import (
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func TestShowLifecycleAndPorts(t *testing.T) {
	type (
		entry  = ledger.Entry
		action = ledger.Action
	)
	second, later := &identity.Route{Generation: 2, Worker: "east", Attempt: 3}, noon.Add(time.Hour)
	started := func(reason string) entry {
		return entry{Kind: ledger.ExecutionStarted, Execution: second, Snapshot: "n1", Action: action{Reason: reason}}
	}
	shared := func(code string) entry {
		return entry{Kind: ledger.PortShared, By: "ann", ExpiresAt: later, Action: action{Port: 80, Code: code}}
	}
	for want, e := range map[string]entry{
		"sandbox b1 started on worker east":                                   {Kind: ledger.ExecutionStarted, By: "ann", Execution: &identity.Route{Generation: 1, Worker: "east"}},
		"sandbox b1 started from snapshot n1":                                 {Kind: ledger.ExecutionStarted, Snapshot: "n1", Action: action{Reason: ledger.Forked}},
		"sandbox b1 moved to worker east, as generation 2":                    started(ledger.Moved),
		"sandbox b1 resumed on worker east, as generation 2":                  started(ledger.Resumed),
		"sandbox b1 WENT BACK to snapshot n1 on worker east, as generation 2": started(ledger.Restored),

		"sandbox b1 paused by idleness":               {Kind: ledger.ExecutionEnded, By: "idleness", Action: action{Code: ledger.CodePaused}},
		"sandbox b1 was LOST on worker east: no more": {Kind: ledger.ExecutionEnded, Execution: second, Action: action{Code: "lost", Reason: "no more"}},
		"sandbox b1 reactivated, as attempt 3: full":  {Kind: ledger.ExecutionActivated, Execution: second, Action: action{Reason: "full"}},
		"sandbox b1 saved by ann as snapshot n1":      {Kind: ledger.SnapshotTaken, By: "ann", Snapshot: "n1"},
		`step "work" carries on until 13:00:00`:       {Kind: ledger.StepRegranted, Name: "work", ExpiresAt: later},

		"port 80 of sandbox b1 made PUBLIC by ann":                           shared(ledger.SharedPublic),
		"port 80 of sandbox b1 made private by ann":                          shared(ledger.SharedPrivate),
		"a token for port 80 of sandbox b1 made by ann, good until 13:00:00": shared(ledger.SharedToken),

		"served port 80, over websocket": {Kind: ledger.Use, Action: action{Protocol: "port", Method: "websocket", Port: 80}},
		"DENIED port 22: not granted":    {Kind: ledger.Denial, Action: action{Protocol: "port", Method: "tcp", Port: 22, Code: "not_granted", Reason: "port 22 is not granted"}},
	} {
		var out strings.Builder
		e.Sandbox, e.Time = "b1", noon
		(&timeline{out: display.To(&out), zone: time.UTC}).show(e)
		if !strings.HasSuffix(out.String(), "  "+want+"\n") {
			t.Errorf("got\n%swant %s", &out, want)
		}
	}
}

func TestShowNetworkSettings(t *testing.T) {
	var shown strings.Builder
	entries := `{"kind":"egress.changed","sandbox":"b1","by":"ann","egress":{"names":["a.test"],"deny":["0.0.0.0/0"]}}
{"kind":"egress.changed","sandbox":"b1"}`
	err := Follow(display.To(&shown), strings.NewReader(entries), time.UTC)
	for _, want := range []string{"network settings of sandbox b1 changed by ann", "denies 0.0.0.0/0; but for a.test", "they deny nothing"} {
		if err != nil || !strings.Contains(shown.String(), want) {
			t.Errorf("%q is not in %q (%v)", want, shown.String(), err)
		}
	}
}
