// Package learn drafts the narrowest policy under which past runs would have gone the same.
package learn

import (
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Options widen or narrow a draft.
type Options struct {
	// Denials adds what was refused for not being granted.
	Denials bool
	// Used cuts the scope to what steps used. A step is granted whole or not at all,
	// so one that asked for more must then ask for less.
	Used bool
	// Wildcards turns path segments that look like identifiers into *.
	Wildcards bool
}

// maxRefused bounds what Denials adds, since a guest chooses how many different things it is refused.
const maxRefused = 200

// Learner gathers runs. Its memory grows with the different requests of steps, and not with uses.
type Learner struct {
	options Options
	runs    []string
	notes   []string

	scope, standing, everyStep section
	refused                    int
	forbid                     []capability.Capability
	rules                      []*rule
	upstreams                  map[string]policy.Upstream
	stepsFromInside            bool
	budget                     *policy.Budget // nil before the first run
}

// rule is an escalation rule of a run's policy, and what it was asked for.
type rule struct {
	policy.Rule
	decided bool
	beyond  []capability.Capability
}

// New returns a learner that has seen no run.
func New(options Options) *Learner {
	return &Learner{options: options, upstreams: map[string]policy.Upstream{}}
}

// lesson is one run, while it is read.
type lesson struct {
	*Learner
	run      history.Run
	added    history.Added
	spending spending
	standing map[string]*holder // by sandbox
	steps    map[string]*holder
	holders  map[string]*holder // by what they hold, so that like steps share one
	requests map[string]policy.Request
	beyond   map[string][]capability.Capability
}

// Add reads one run.
func (l *Learner) Add(source history.Source) error {
	s := &lesson{
		Learner: l, standing: map[string]*holder{}, steps: map[string]*holder{}, holders: map[string]*holder{},
		requests: map[string]policy.Request{}, beyond: map[string][]capability.Capability{},
	}
	signedAt, err := source.Walk(s.begin, s.visit)
	if err != nil {
		return err
	}
	if signedAt.IsZero() {
		l.note("An export was cut off, so uses may be missing.")
	}
	l.budget = new(widest(l.budget, s.spending.budget(s.run)))
	return nil
}

func (l *Learner) note(text string) {
	if !slices.Contains(l.notes, text) {
		l.notes = append(l.notes, text)
	}
}

func (s *lesson) begin(run history.Run) error {
	s.run, s.runs = run, append(s.runs, run.ID)
	p := run.Policy
	s.added = run.Added()
	for _, mount := range s.added.Mounts {
		s.note("Left out, since --mount or --tool gives it under any policy: " + mount.String())
	}
	for host, upstream := range p.Upstreams {
		s.upstreams[host] = upstream
	}
	for _, c := range p.Forbid[:len(p.Forbid)-len(s.added.Guards)] {
		s.forbid = appendNew(s.forbid, c)
	}
	for _, r := range p.Escalation {
		if s.rule(r.Name) == nil {
			s.rules = append(s.rules, &rule{Rule: r})
		}
	}
	if run.Request.Scope != nil {
		// A run starts only if its policy has all of its own scope.
		for list, entries := range map[*section][]policy.Entry{&s.scope: p.Scope, &s.Learner.standing: p.Standing, &s.everyStep: p.EveryStep} {
			for _, c := range covered(*run.Request.Scope, entries) {
				for _, entry := range withTerms(c, entries, p) {
					list.add(entry).keep("the run names this as its own scope")
				}
			}
		}
	}
	return nil
}

func (l *Learner) rule(name string) *rule {
	if i := slices.IndexFunc(l.rules, func(r *rule) bool { return r.Name == name }); i >= 0 {
		return l.rules[i]
	}
	return nil
}

func (s *lesson) visit(e ledger.Entry) error {
	request, isFirst, err := history.Request(e)
	if err != nil {
		return err
	}
	if isFirst && e.Command == "" && e.By == "inside "+e.Sandbox {
		s.stepsFromInside = true
	}
	if isFirst && e.Kind != ledger.StepRefused {
		s.requests[e.Step], s.beyond[e.Step] = request, e.Beyond
		s.spending.ask(request)
	}
	switch e.Kind {
	case ledger.ExecutionStarted, ledger.StandingChanged:
		s.standing[e.Sandbox] = s.hold(s.standing[e.Sandbox], nil, e.Capabilities, true)
	case ledger.StepGranted, ledger.StepRenewed:
		s.granted(e)
	case ledger.EscalationRequested:
		s.escalated(e, request)
	case ledger.StepRefused:
		if s.options.Denials && isFirst && e.Code == policy.CodeEscalationRequired {
			s.refusedStep(e, request, request.Capabilities)
		}
	case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
		delete(s.requests, e.Step)
		delete(s.beyond, e.Step)
	case ledger.Use:
		s.used(e)
	case ledger.Denial:
		s.denied(e)
	}
	if history.IsIncomplete(e) {
		s.note("A ledger lacks some uses or denials.")
	}
	s.spending.add(e)
	return nil
}

func (s *lesson) granted(e ledger.Entry) {
	if e.Command != "" {
		return // A loan comes from its rule.
	}
	asked := len(e.Capabilities)
	if request, known := s.requests[e.Step]; known {
		asked = min(asked, len(request.Capabilities))
	}
	wanted := e.Capabilities[:asked]
	if len(s.beyond[e.Step]) > 0 {
		wanted = outside(wanted, s.beyond[e.Step])
	}
	s.steps[e.Step] = s.hold(s.steps[e.Step], wanted, e.Capabilities[asked:], false)
}

// escalated leaves with its rule what went beyond the scope: in the scope, it would need no approval.
func (s *lesson) escalated(e ledger.Entry, request policy.Request) {
	if e.Command == "" {
		for _, c := range covered(request.Capabilities, s.run.Policy.Scope) {
			s.ask(c)
		}
	}
	s.keepLabels(e.Beyond)
	r := s.rule(e.Rule)
	if r == nil {
		if s.options.Denials {
			s.refusedStep(e, request, e.Beyond)
		}
		return
	}
	r.decided = true
	for _, c := range e.Beyond {
		r.beyond = appendNew(r.beyond, c)
	}
}

// keepLabels keeps the entries that label a run for an escalation, which no rule can do itself.
func (s *lesson) keepLabels(escalated []capability.Capability) {
	for _, e := range s.run.Policy.Scope {
		if len(e.Labels) == 0 || !slices.ContainsFunc(escalated, func(c capability.Capability) bool { return capability.Overlaps(c, e.Capability) }) {
			continue
		}
		parts := policy.Entries(slices.Concat(covered(escalated, []policy.Entry{e}), covered([]capability.Capability{e.Capability}, policy.Entries(escalated))))
		if len(parts) == 0 {
			parts = []policy.Entry{e}
		}
		for _, part := range parts {
			part.Labels, part.When = e.Labels, e.When
			s.scope.add(part).keep("kept for its labels, which an escalation put on the run")
		}
	}
}

func (s *lesson) used(e ledger.Entry) {
	h := s.steps[e.Step]
	if e.Step == "" {
		h = s.standing[e.Sandbox]
	}
	if h != nil {
		h.use(e.Action, s.options.Wildcards)
	}
	if e.Query {
		s.note("A ledger has no query strings, so a path that was used with one may end in /**. To narrow it, name the parameters under query.")
	}
}

func (s *lesson) refusedStep(e ledger.Entry, request policy.Request, wanted []capability.Capability) {
	for _, c := range wanted {
		s.addRefused(&s.scope, c, fmt.Sprintf("REFUSED to the step %.60q", request.Step))
	}
	s.spending.ask(request)
	s.spending.add(ledger.Entry{Kind: ledger.StepGranted, TTLSeconds: max(e.TTLSeconds, float64(request.TTLSeconds))})
}

func (s *lesson) denied(e ledger.Entry) {
	if !s.options.Denials || e.Code != capability.CodeNotGranted || e.Needs == nil {
		return
	}
	needs, err := e.Needs.Canonical()
	if _, isDriven := history.AsDriven(e.Action); err != nil || (isDriven || history.IsBrowsing(e.Action)) && !needs.Type.IsDriver() {
		return
	}
	if s.options.Wildcards {
		needs = generalize(needs)
	}
	credential := s.upstreams[needs.Host].Credential
	if e.IsInbound() && e.Command == "" {
		s.addRefused(&s.Learner.standing, needs, "DENIED to a caller from outside, who chose the port: if a step listens there, move it to scope")
	} else if e.Step == "" && !needs.Type.IsDriver() && (credential == nil || credential.Token == nil) {
		s.addRefused(&s.Learner.standing, needs, "DENIED outside any step")
	} else {
		s.addRefused(&s.scope, needs, "DENIED: a step must also ask for it")
	}
	if needs.Sends() {
		s.spending.addUnmeasured()
	}
}

func (s *lesson) addRefused(list *section, c capability.Capability, comment string) {
	entry := policy.Entry{Capability: c, Labels: labelsOf(c, s.run.Policy)}
	if list.has(entry) {
		return
	}
	if s.refused++; s.refused > maxRefused {
		s.note(fmt.Sprintf("Only the first %d different things that were refused are added.", maxRefused))
		return
	}
	list.add(entry).refusal = comment
}
