package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Snapshot is what a run could do at one moment.
type Snapshot struct {
	Run       string                   `json:"run"`
	Time      time.Time                `json:"time"`
	Revoked   bool                     `json:"revoked"`
	Labels    []string                 `json:"labels"`
	Sandboxes []Sandbox                `json:"sandboxes"`
	Steps     []Step                   `json:"steps"`
	Pending   []Escalation             `json:"pending"`
	Within    *[]capability.Capability `json:"within,omitempty"` // the run's own scope, which cuts all but what was approved
	Forbid    []capability.Capability  `json:"forbid"`
	Spent     budget.Amounts           `json:"spent"`
	Limits    budget.Limits            `json:"limits"` // after approved raises
	Left      budget.Limits            `json:"left"`
	// Notes say why the ledger may not tell all.
	Notes []string `json:"notes,omitempty"`
}

// Sandbox is a live sandbox.
type Sandbox struct {
	ID        string                  `json:"id"`
	Standing  []capability.Capability `json:"standing"`
	ExpiresAt time.Time               `json:"expires_at,omitzero"`
	// Paused is also set in the middle of a move. Its lifetime then waits, and its steps' deadlines do not.
	Paused bool `json:"paused,omitempty"`
}

// Step is an open step.
type Step struct {
	ID           string                  `json:"id"`
	Number       int64                   `json:"number"` // 1 for the run's first grant
	Name         string                  `json:"name"`
	Sandbox      string                  `json:"sandbox"`
	LentTo       string                  `json:"lent_to,omitempty"` // the command, if it is a loan
	Capabilities []capability.Capability `json:"capabilities"`
	ExpiresAt    time.Time               `json:"expires_at"`
}

// Escalation is a request that waits for a person.
type Escalation struct {
	Step      string                  `json:"step"`
	Name      string                  `json:"name"`
	Sandbox   string                  `json:"sandbox"`
	Rule      string                  `json:"rule"`
	Reason    string                  `json:"reason"`
	Beyond    []capability.Capability `json:"beyond,omitempty"`
	Raise     budget.Amounts          `json:"raise,omitzero"`
	ExpiresAt time.Time               `json:"expires_at,omitzero"`
}

// At reads the source twice, and keeps only what is open.
func At(source Source, moment Moment) (Snapshot, error) {
	at, err := moment.locate(source)
	if err != nil {
		return Snapshot{}, err
	}
	var (
		t      = tracker{Snapshot: Snapshot{Time: at.time.UTC(), Sandboxes: []Sandbox{}, Steps: []Step{}, Pending: []Escalation{}}}
		engine *policy.Engine
		hasGap bool
	)
	signedAt, err := source.Walk(func(run Run) (err error) {
		t.Run, t.Labels, t.Within, t.Forbid = run.ID, run.Labels, run.Request.Scope, orEmpty(run.Policy.Forbid)
		engine, err = run.Under(run.Policy)
		return err
	}, func(e ledger.Entry) error {
		hasGap = hasGap || e.Kind == ledger.Gap
		if at.follows(e) {
			t.apply(e)
		}
		return nil
	})
	if err != nil {
		return Snapshot{}, err
	}
	t.dropExpired()
	t.Labels, t.Limits = orEmpty(t.Labels), engine.Limits(t.raised)
	t.Left = left(t.Limits, t.Spent)
	if t.Limits.BytesOut != nil {
		t.Notes = append(t.Notes, "bytes_out leaves out what streams sent after they were opened")
	}
	if hasGap {
		t.Notes = append(t.Notes, "the ledger has a gap, so more may have been spent")
	}
	switch {
	case signedAt.IsZero():
		t.Notes = append(t.Notes, "the export has no signed head: it was cut off")
	case t.Time.Truncate(time.Second).After(signedAt) && !t.Revoked: // a head's time is in whole seconds
		t.Notes = append(t.Notes, "the export was made before this moment, and has nothing later than that")
	}
	return t.Snapshot, nil
}

type tracker struct {
	Snapshot
	raised  budget.Amounts
	granted int64
}

func (t *tracker) apply(e ledger.Entry) {
	t.Spent = t.Spent.Plus(Cost(e))
	step := slices.IndexFunc(t.Steps, func(s Step) bool { return s.ID == e.Step })
	switch e.Kind {
	case ledger.ExecutionStarted:
		t.Sandboxes = slices.DeleteFunc(t.Sandboxes, func(s Sandbox) bool { return s.ID == e.Sandbox })
		t.Sandboxes = append(t.Sandboxes, Sandbox{ID: e.Sandbox, Standing: orEmpty(e.Capabilities), ExpiresAt: e.ExpiresAt})
	case ledger.StandingChanged:
		for i := range t.Sandboxes {
			if e.Sandbox == "" || e.Sandbox == t.Sandboxes[i].ID {
				t.Sandboxes[i].Standing = orEmpty(e.Capabilities)
			}
		}
	case ledger.ExecutionEnded:
		if i := slices.IndexFunc(t.Sandboxes, func(s Sandbox) bool { return s.ID == e.Sandbox }); i >= 0 && e.Code == ledger.CodePaused {
			t.Sandboxes[i].Paused, t.Sandboxes[i].ExpiresAt = true, time.Time{}
		} else {
			t.endSandbox(e.Sandbox)
		}
	case ledger.StepGranted:
		t.granted++
		t.answer(e.Step)
		t.Steps = append(t.Steps, Step{e.Step, t.granted, e.Name, e.Sandbox, e.Command, orEmpty(e.Capabilities), e.ExpiresAt})
	case ledger.StepRenewed, ledger.StepRegranted, ledger.StepNarrowed:
		if step >= 0 {
			t.Steps[step].Capabilities, t.Steps[step].ExpiresAt = orEmpty(e.Capabilities), cmp.Or(e.ExpiresAt, t.Steps[step].ExpiresAt)
		}
	case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
		t.answer(e.Step)
		if step >= 0 {
			t.Steps = slices.Delete(t.Steps, step, step+1)
		}
	case ledger.StepRefused:
		t.answer(e.Step)
	case ledger.EscalationRequested:
		t.Pending = append(t.Pending, Escalation{e.Step, e.Name, e.Sandbox, e.Rule, e.Reason, e.Beyond, e.Raise, e.ExpiresAt})
	case ledger.EscalationDecided:
		t.answer(e.Step)
		if e.Decision == ledger.Approved {
			t.raised = t.raised.Plus(e.Raise)
		}
	case ledger.RunLabelled:
		t.Labels = e.Labels
	case ledger.RunRevoked:
		t.Revoked = true
	}
}

func (t *tracker) answer(step string) {
	t.Pending = slices.DeleteFunc(t.Pending, func(p Escalation) bool { return p.Step == step })
}

func (t *tracker) endSandbox(id string) {
	t.Sandboxes = slices.DeleteFunc(t.Sandboxes, func(s Sandbox) bool { return s.ID == id })
	t.Steps = slices.DeleteFunc(t.Steps, func(s Step) bool { return s.Sandbox == id })
	t.Pending = slices.DeleteFunc(t.Pending, func(p Escalation) bool { return p.Sandbox == id })
}

// dropExpired goes by deadlines, since a host ends a step before the ledger says so.
func (t *tracker) dropExpired() {
	isOver := func(deadline time.Time) bool { return t.Revoked || !deadline.IsZero() && !t.Time.Before(deadline) }
	for _, sandbox := range slices.Clone(t.Sandboxes) {
		if isOver(sandbox.ExpiresAt) {
			t.endSandbox(sandbox.ID)
		}
	}
	t.Steps = slices.DeleteFunc(t.Steps, func(s Step) bool { return isOver(s.ExpiresAt) })
	t.Pending = slices.DeleteFunc(t.Pending, func(p Escalation) bool { return isOver(p.ExpiresAt) })
}

func left(limits budget.Limits, spent budget.Amounts) budget.Limits {
	less := func(limit *int64, spent int64) *int64 {
		if limit == nil {
			return nil
		}
		return new(max(*limit-spent, 0))
	}
	rest := budget.Limits{
		Steps: less(limits.Steps, spent.Steps), Requests: less(limits.Requests, spent.Requests),
		BytesOut: less(limits.BytesOut, spent.BytesOut), Escalations: less(limits.Escalations, spent.Escalations),
		Sums: map[string]budget.Decimal{},
	}
	for name, limit := range limits.Sums {
		rest.Sums[name] = max(limit-spent.Sums[name], 0)
	}
	return rest
}

func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
