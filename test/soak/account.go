//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

type execution struct {
	sandbox    string
	generation int64
}

// account is what the soak has been told of one run.
type account struct {
	tenant *tenant
	run    string
	// budget is nil if its requests are unlimited.
	budget *int64

	mu         sync.Mutex
	executions map[execution]bool
	// tags gives the sandbox that each was asked for in.
	tags map[string]string
	// opened and ended are steps, and denied are paths.
	opened, ended, denied []string
	portCalls             map[string]int
	revoked               bool
}

func newAccount(t *tenant, budget *int64) *account {
	return &account{tenant: t, budget: budget, executions: map[execution]bool{}, tags: map[string]string{}, portCalls: map[string]int{}}
}

func (a *account) note(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// record is what a run's ledger says.
type record struct {
	executions map[execution]bool
	// latest is each sandbox's generation so far, and gaps are the sandboxes that may lack uses and denials.
	latest map[string]int64
	gaps   map[string]bool
	// tags gives each granted step's.
	tags                     map[string]string
	ended, confirmed         map[string]bool
	uses, denials, portCalls map[string]int
	revoked                  bool
	problems                 []error
}

func newRecord() *record {
	return &record{
		executions: map[execution]bool{}, latest: map[string]int64{}, gaps: map[string]bool{}, tags: map[string]string{},
		ended: map[string]bool{}, confirmed: map[string]bool{}, uses: map[string]int{}, denials: map[string]int{}, portCalls: map[string]int{},
	}
}

func (r *record) object(format string, args ...any) {
	const most = 10
	if len(r.problems) < most {
		r.problems = append(r.problems, fmt.Errorf(format, args...))
	}
}

func markerIn(path string) execution {
	_, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	marker, _, _ := strings.Cut(rest, "/")
	return parseMarker(marker)
}

// add takes the entries in their order.
func (r *record) add(e ledger.Entry) {
	switch e.Kind {
	case ledger.ExecutionStarted:
		if e.Execution.Generation <= r.latest[e.Sandbox] {
			r.object("entry %d starts generation %d of %s after %d", e.Seq, e.Execution.Generation, e.Sandbox, r.latest[e.Sandbox])
		}
		r.executions[execution{e.Sandbox, e.Execution.Generation}], r.latest[e.Sandbox] = true, e.Execution.Generation
	case ledger.StepGranted:
		r.tags[e.Step] = e.Name
	case ledger.StepClosed, ledger.StepRevoked, ledger.StepExpired:
		r.ended[e.Step], r.confirmed[e.Step] = true, e.Kind == ledger.StepClosed
	case ledger.RunRevoked:
		r.revoked = true
	case ledger.Gap:
		r.gaps[e.Sandbox] = true
	case ledger.Denial:
		r.denials[e.Path]++
	case ledger.Use:
		r.addUse(e)
	}
}

func (r *record) addUse(e ledger.Entry) {
	if e.IsInbound() {
		r.portCalls[e.Sandbox]++
		return
	}
	r.uses[e.Path]++
	switch from := markerIn(e.Path); {
	case r.tags[e.Step] != tagOf(e.Path):
		r.object("entry %d lets %s through for step %q, which was not granted that", e.Seq, e.Path, e.Step)
	case r.confirmed[e.Step]:
		r.object("entry %d lets %s through after its step was closed", e.Seq, e.Path)
	case from.sandbox != e.Sandbox || from.generation > r.latest[e.Sandbox]:
		r.object("entry %d has %s for generation %d of %s", e.Seq, e.Path, r.latest[e.Sandbox], e.Sandbox)
	}
}

// reconcile compares a run's ledger with what was acknowledged, what the upstream got, and what the run is said to have spent.
func (a *account) reconcile(r *record, arrivals []arrival, spent int64) error {
	a.findAcknowledged(r)
	late := map[string]int{}
	for _, got := range arrivals {
		tag := tagOf(got.path)
		sandbox := a.tags[tag]
		if got.late {
			late[tag]++
		}
		switch r.uses[got.path]--; {
		case got.credential != a.tenant.secret:
			r.object("%s arrived without its tenant's credential", got.path)
		case markerIn(got.path).sandbox != sandbox:
			r.object("%s arrived under a step of %s", got.path, sandbox)
		case r.uses[got.path] < 0 && !r.gaps[sandbox]:
			r.object("%s arrived, and is not in the ledger", got.path)
		case late[tag] > 1:
			// One may have been sent before, and be waiting for the upstream to read it.
			r.object("%s arrived after its step had ended", got.path)
		}
	}
	if arrived := int64(len(arrivals)); a.budget != nil && (spent > *a.budget || arrived > spent) {
		r.object("%d requests arrived, and %d were spent, of a budget of %d", arrived, spent, *a.budget)
	}
	return errors.Join(r.problems...)
}

func (a *account) findAcknowledged(r *record) {
	for e := range a.executions {
		if !r.executions[e] {
			r.object("generation %d of %s answered, and is not in the ledger", e.generation, e.sandbox)
		}
	}
	for _, step := range a.opened {
		if r.tags[step] == "" {
			r.object("step %s was opened, and is not in the ledger", step)
		}
	}
	for _, step := range a.ended {
		if !r.ended[step] {
			r.object("step %q was ended, and that is not in the ledger", step)
		}
	}
	for _, path := range a.denied {
		if r.denials[path] == 0 && !r.gaps[markerIn(path).sandbox] {
			r.object("%s was denied, and that is not in the ledger", path)
		}
	}
	for sandbox, calls := range a.portCalls {
		if r.portCalls[sandbox] < calls && !r.gaps[sandbox] {
			r.object("the port of %s answered %d calls, and the ledger has %d", sandbox, calls, r.portCalls[sandbox])
		}
	}
	if a.revoked && !r.revoked {
		r.object("it was revoked, and that is not in the ledger")
	}
}
