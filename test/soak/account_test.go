//go:build linux

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// story is a short run in which all went well.
type story struct {
	*account
	entries  []ledger.Entry
	arrivals []arrival
	spent    int64
}

const used, refused = "/tag/sbx-1/1", "/other/sbx-1/2"

func newStory() *story {
	a := newAccount(&tenant{secret: "secret"}, new(int64(3)))
	a.executions[execution{"sbx", 1}], a.tags["tag"], a.portCalls["sbx"], a.revoked = true, "sbx", 1, true
	a.opened, a.ended, a.denied = []string{"stp"}, []string{"stp"}, []string{refused}
	return &story{account: a, spent: 3, arrivals: []arrival{{path: used, credential: "secret"}}, entries: []ledger.Entry{
		{Kind: ledger.ExecutionStarted, Sandbox: "sbx", Execution: &identity.Route{Generation: 1}},
		{Kind: ledger.StepGranted, Sandbox: "sbx", Step: "stp", Name: "tag"},
		{Kind: ledger.Use, Sandbox: "sbx", Step: "stp", Action: ledger.Action{Path: used}},
		{Kind: ledger.Denial, Sandbox: "sbx", Step: "stp", Action: ledger.Action{Path: refused}},
		{Kind: ledger.Use, Sandbox: "sbx", Action: ledger.Action{Protocol: "port"}},
		{Kind: ledger.StepClosed, Sandbox: "sbx", Step: "stp"},
		{Kind: ledger.RunRevoked},
	}}
}

func (s *story) judge() error {
	r := newRecord()
	for _, entry := range s.entries {
		r.add(entry)
	}
	return s.reconcile(r, s.arrivals, s.spent)
}

func TestTheAuditFindsAnyEntryThatIsLost(t *testing.T) {
	if err := newStory().judge(); err != nil {
		t.Fatal(err)
	}
	for i, entry := range newStory().entries {
		s := newStory()
		if s.entries = slices.Delete(s.entries, i, i+1); s.judge() == nil {
			t.Errorf("it passed without entry %d, a %s", i, entry.Kind)
		}
		s = newStory()
		s.entries[i] = ledger.Entry{Kind: ledger.Gap, Sandbox: "sbx"}
		if journalled := entry.Kind == ledger.Use || entry.Kind == ledger.Denial; journalled != (s.judge() == nil) {
			t.Errorf("a gap in place of a %s gave %v", entry.Kind, s.judge())
		}
	}
}

func TestTheAuditFindsWhatShouldNotHavePassed(t *testing.T) {
	for want, spoil := range map[string]func(*story){
		"of a budget of":         func(s *story) { s.spent = 4 },
		"and 0 were spent":       func(s *story) { s.spent = 0 },
		"credential":             func(s *story) { s.arrivals[0].credential = "another tenant's" },
		"is not in the ledger":   func(s *story) { s.arrivals = append(s.arrivals, s.arrivals[0]) },
		"under a step of":        func(s *story) { s.tags["tag"] = "neighbour" },
		"was not granted that":   func(s *story) { s.entries[2].Step = "" },
		"step was closed":        func(s *story) { s.entries[2], s.entries[5] = s.entries[5], s.entries[2] },
		"for generation 1 of":    func(s *story) { s.entries[2].Path = "/tag/sbx-2/1" },
		"generation 1 of sbx af": func(s *story) { s.entries = append(s.entries, s.entries[0]) },
		"after its step had ended": func(s *story) {
			s.arrivals[0].late = true
			s.arrivals, s.entries = append(s.arrivals, s.arrivals[0]), slices.Insert(s.entries, 2, s.entries[2])
		},
	} {
		s := newStory()
		spoil(s)
		if err := s.judge(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyThePresentExecutionMayAnswer(t *testing.T) {
	b := &box{account: newAccount(nil, nil), id: "sbx"}
	if err := b.check("sbx-8", 7); err != nil || b.newest.Load() != 8 {
		t.Fatal(err, b.newest.Load())
	}
	for _, marker := range []string{"sbx-7", "other-8", "sbx", ""} {
		if err := b.check(marker, b.newest.Load()); !errors.Is(err, errWrong) {
			t.Errorf("%q gave %v", marker, err)
		}
	}
}

func TestTheVerdict(t *testing.T) {
	failure := errors.New("unavailable")
	for name, c := range map[string]struct {
		errs             []error
		drops            bool
		planned, faulted bool
	}{
		"one failure":      {errs: []error{nil, failure}, planned: true, faulted: true},
		"two failures":     {errs: []error{failure, failure}, faulted: true},
		"a dropped stream": {drops: true, faulted: true},
		"a wrong reply":    {errs: []error{wrong("a stale marker")}},
	} {
		counted := newTally()
		for _, err := range c.errs {
			_ = counted.count("call", err)
		}
		if c.drops {
			counted.drop("terminal")
		}
		if planned, faulted := counted.verdict(false), counted.verdict(true); (planned == nil) != c.planned || (faulted == nil) != c.faulted {
			t.Errorf("%s gave %v under planned change, and %v under faults", name, planned, faulted)
		}
	}
}
