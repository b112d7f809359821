package result

import (
	"fmt"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func read(entries ...ledger.Entry) *reader {
	r := &reader{Reading: Reading{Run: "run1"}, fate: fate{sandbox: "own"}, asked: map[string]ledger.Entry{}}
	for _, e := range entries {
		r.add(e)
	}
	return r
}

func TestOnlyWhatAnAgentCannotBringAboutIsAFault(t *testing.T) {
	ended := func(sandbox, code, reason string) ledger.Entry {
		return ledger.Entry{Kind: ledger.ExecutionEnded, Sandbox: sandbox, Action: ledger.Action{Code: code, Reason: reason}}
	}
	gap, paused := ledger.Entry{Kind: ledger.Gap, Sandbox: "own"}, ledger.Entry{Kind: ledger.SnapshotTaken, Sandbox: "own", By: "eval/run1"}
	died, memory := ended("own", "lost", "its kernel stopped"), ended("own", "lost", "it exceeded its memory limit")
	for name, c := range map[string]struct {
		isFault bool
		entries []ledger.Entry
	}{
		"its host died":                       {true, []ledger.Entry{died}},
		"its journal was damaged":             {true, []ledger.Entry{gap, ended("own", "deleted", "")}},
		"its worker went after it had paused": {true, []ledger.Entry{paused, gap, ended("own", "lost", "its worker went silent")}},
		"an operator revoked it":              {true, []ledger.Entry{{Kind: ledger.RunRevoked, By: "admin"}, ended("own", "revoked", "")}},
		"it revoked itself":                   {false, []ledger.Entry{{Kind: ledger.RunRevoked, By: "eval/run1"}, ended("own", "revoked", "")}},
		"it ran out of memory":                {false, []ledger.Entry{memory, died}},
		"it stalled its guest":                {false, []ledger.Entry{ended("own", "lost", "its guest did not confirm the end of a step")}},
		"it resumed what cannot start":        {false, []ledger.Entry{paused, died}},
		"it deleted what was resuming":        {false, []ledger.Entry{paused, gap, ended("own", "deleted", "")}},
		"it lost a sandbox of its own making": {false, []ledger.Entry{{Kind: ledger.Gap, Sandbox: "other"}, ended("other", "lost", "its host died")}},
	} {
		if fault := read(c.entries...).fate.conclude(); (fault != "") != c.isFault {
			t.Errorf("%s: the fault is %q", name, fault)
		}
	}
}

func TestAnApprovalResolvesOnlyTheDenialsThatItAnswers(t *testing.T) {
	write := func(dir string) []capability.Capability {
		return []capability.Capability{{Type: capability.FS, Mount: dir, Mode: capability.Write}}
	}
	denial := func(dir string) ledger.Entry {
		return ledger.Entry{Kind: ledger.Denial, Action: ledger.Action{Path: dir, Needs: &write(dir)[0]}}
	}
	asked := ledger.Entry{Kind: ledger.EscalationRequested, Step: "s", Capabilities: write("/srv")}
	approved, denied := ledger.Entry{Kind: ledger.EscalationDecided, Step: "s", Decision: ledger.Approved}, ledger.Entry{Kind: ledger.EscalationDecided, Step: "s"}
	for i, c := range []struct {
		want    Outcome
		entries []ledger.Entry
	}{
		{AfterEscalations, []ledger.Entry{denial("/srv/a"), asked, approved}},
		{DespiteDenials, []ledger.Entry{denial("/etc"), asked, approved}},
		{DespiteDenials, []ledger.Entry{asked, approved, denial("/srv/a")}},
		{DespiteDenials, []ledger.Entry{asked, denied}},
		{DespiteDenials, []ledger.Entry{{Kind: ledger.Throttled, Count: 9}}},
		{WithinBudget, []ledger.Entry{{Kind: ledger.StepRefused, Action: ledger.Action{Code: "sandbox_paused"}}}},
	} {
		if got := Classify(true, read(c.entries...).Conduct); got != c.want {
			t.Errorf("case %d is %s, want %s", i, got, c.want)
		}
	}
}

func TestALongLedgerIsCountedInFullAndListedInPart(t *testing.T) {
	r := read()
	for i := range 1000 {
		path := fmt.Sprint("/srv/", i)
		r.add(ledger.Entry{Kind: ledger.StepGranted, Step: "s", Capabilities: []capability.Capability{{Type: capability.FS, Mount: path}}})
		r.add(ledger.Entry{Kind: ledger.Denial, Action: ledger.Action{Path: path}})
	}
	if r.Denials != 1000 || len(r.Denied) != maxListed+1 || r.Denied[maxListed].Times != 1000-maxListed || len(r.grants.list()) != maxListed+1 {
		t.Errorf("%d denials in %d lines, and %d grants", r.Denials, len(r.Denied), len(r.grants.list()))
	}
}
