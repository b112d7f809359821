package replay

import (
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// world is the run under one policy.
type world struct {
	policy   policy.Policy
	engine   *policy.Engine
	state    policy.State
	standing holdings
	// Ended steps stay, since their uses can follow them in the ledger.
	steps, open map[string]*step
}

type step struct {
	sandbox  string
	isLoan   bool
	answer   answer // the latest
	waits    bool
	held     holdings // nil unless it was granted
	approved *policy.Escalation
	deadline time.Time
}

type outcome struct{ verdict, why string }

// answer is the engine's, to one request.
type answer struct {
	outcome
	request  policy.Request
	decision policy.Decision
	isFree   bool // a loan that is not needed
}

func newWorld(run history.Run, p policy.Policy) (*world, error) {
	engine, err := run.Under(p)
	if err != nil {
		return nil, err
	}
	w := &world{policy: p, engine: engine, state: policy.State{Metadata: run.Request.Metadata}, steps: map[string]*step{}, open: map[string]*step{}}
	standing := engine.Standing(w.state)
	w.state.Labels, w.standing = standing.Labels, holdings{}.then(time.Time{}, standing.Authority)
	return w, nil
}

func answerOf(decision policy.Decision, request policy.Request, err error) answer {
	a := answer{outcome: outcome{verdict: Allowed}, request: request, decision: decision}
	switch x := decision.Escalation; {
	case err != nil:
		a.outcome = outcome{Denied, err.Error()}
	case x == nil:
	case x.Verdict == policy.Deny:
		a.outcome = outcome{Denied, x.Why}
	case x.Verdict == policy.Ask:
		a.outcome = outcome{Asked, "the rule " + x.Rule + " asks a person"}
	default:
		a.why = "the rule " + x.Rule + " allows it"
	}
	return a
}

func (w *world) decide(e ledger.Entry, request policy.Request) answer {
	if e.Command == "" || len(request.Capabilities) == 0 {
		decision, err := w.engine.Decide(request, w.state)
		return answerOf(decision, request, err)
	}
	needs := heldNeed(e, request)
	for _, h := range w.borrowers(e) {
		if beyond, err := capability.Uncovered([]capability.Capability{needs}, h.authority.Allow); err == nil && len(beyond) == 0 {
			return answer{outcome: outcome{Allowed, "it is held without a loan"}, isFree: true}
		}
	}
	return answerOf(w.engine.Hold(needs, w.state))
}

// heldNeed finds what a held process needed. Its request is for all that the rule lends.
func heldNeed(e ledger.Entry, request policy.Request) capability.Capability {
	if request.Escalate != nil {
		if needs, err := capability.ParseAllow(strings.TrimPrefix(request.Escalate.Reason, "a process needs ")); err == nil {
			return needs
		}
	}
	if e.Needs != nil {
		return *e.Needs
	}
	return request.Capabilities[0]
}

// borrowers lists who may be behind a loan, which the ledger does not say.
func (w *world) borrowers(e ledger.Entry) []*holding {
	list := []*holding{w.standing.at(e.Time)}
	for _, s := range w.open {
		if s.sandbox == e.Sandbox && !s.isLoan {
			list = append(list, s.held.at(e.Time))
		}
	}
	return list
}

func (w *world) spend(cost budget.Amounts) { w.state.Spent = w.state.Spent.Plus(cost) }

func (w *world) commit(e ledger.Entry, a answer) {
	s := w.steps[e.Step]
	if s == nil {
		s = &step{sandbox: e.Sandbox, isLoan: e.Command != ""}
		if e.Step != "" {
			w.steps[e.Step] = s
		}
	}
	s.answer, s.waits = a, a.verdict == Asked
	if a.decision.Escalation != nil {
		w.spend(budget.Amounts{Escalations: 1})
	}
	switch {
	case a.isFree:
	case a.verdict == Allowed:
		w.grant(e, s, a.decision)
	case e.Kind == ledger.StepGranted || e.Kind == ledger.StepRenewed:
		w.approve(e)
	}
}

// approve starts a step's time, and grants it if it waits. A refusal has been reported already.
func (w *world) approve(e ledger.Entry) outcome {
	s := w.steps[e.Step]
	switch {
	case s == nil:
	case s.waits:
		s.waits = false
		decision, err := w.engine.Redecide(s.answer.request, *s.answer.decision.Escalation, w.state)
		if err != nil {
			s.answer.outcome = outcome{Denied, err.Error()}
			return s.answer.outcome
		}
		w.grant(e, s, decision)
	case s.answer.verdict == Allowed:
		s.deadline = e.Time.Add(s.answer.decision.TTL)
	}
	return outcome{verdict: Allowed}
}

func (w *world) grant(e ledger.Entry, s *step, d policy.Decision) {
	w.spend(budget.Amounts{Steps: 1})
	if d.Escalation != nil {
		w.state.Raised = w.state.Raised.Plus(d.Escalation.Raise)
	}
	if !slices.Equal(d.Labels, w.state.Labels) {
		w.relabel(d.Labels, e.Time)
	}
	s.held, s.approved, s.deadline = s.held.then(e.Time, d.Authority), d.Escalation, e.Time.Add(d.TTL)
	if e.Kind != ledger.StepRefused && e.Step != "" {
		w.open[e.Step] = s
	}
}

func (w *world) relabel(labels []string, at time.Time) {
	w.state.Labels = labels
	w.standing = w.standing.then(at, w.engine.Standing(w.state).Authority)
	for _, s := range w.open {
		kept, _ := w.engine.Requalify(s.held.latest().authority.Allow, s.approved, w.state) // after an error it keeps nothing
		s.held = s.held.then(at, kept)
	}
}

func (w *world) inherit(labels []string, at time.Time) {
	w.relabel(policy.SortedSet(w.state.Labels, labels), at)
}

func (w *world) end(id string) {
	if s := w.open[id]; s != nil {
		for _, h := range s.held {
			h.prepared = nil
		}
	}
	delete(w.open, id)
}
