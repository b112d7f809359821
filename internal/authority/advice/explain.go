package advice

import (
	"errors"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/condition"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// The verdicts on a request.
const (
	Granted = "granted"
	Pending = "pending"
	Refused = "refused"
)

// Explanation is a request's verdict, and what leads to it.
type Explanation struct {
	Verdict      string                  `json:"verdict"`
	Code         string                  `json:"code,omitempty"`
	Reason       string                  `json:"reason,omitempty"`
	TTLSeconds   float64                 `json:"ttl_seconds,omitempty"`
	Capabilities []Finding               `json:"capabilities"`
	EveryStep    []capability.Capability `json:"every_step,omitempty"`
	AddsLabels   []string                `json:"adds_labels,omitempty"`
	// Escalation is what the rules say, or would say if the request had escalate.
	Escalation *Ruling `json:"escalation,omitempty"`
}

// Finding is about one capability of a request.
type Finding struct {
	Capability capability.Capability   `json:"capability"`
	CoveredBy  []Citation              `json:"covered_by,omitempty"`
	Beyond     []capability.Capability `json:"beyond,omitempty"`
	Forbidden  bool                    `json:"forbidden,omitempty"` // wholly
	CarvedBy   []Citation              `json:"carved_by,omitempty"`
	FailedWhen []Citation              `json:"failed_when,omitempty"` // entries that would cover some of Beyond
	HeldBy     []Citation              `json:"held_by,omitempty"`     // entries of standing and every_step that have some of Beyond
}

// Citation is an entry of the policy.
type Citation struct {
	Place
	Entry policy.Entry `json:"entry"`
}

// Ruling is the answer of the escalation rules.
type Ruling struct {
	Rule      string   `json:"rule,omitempty"` // empty if none matches
	Place     Place    `json:"place,omitzero"`
	Decision  string   `json:"decision"`
	Approvers []string `json:"approvers,omitempty"`
	Why       string   `json:"why,omitempty"`
}

// Explain decides a request for a run that has spent nothing. The verdict is the engine's own.
func (d *Document) Explain(request policy.Request, state policy.State) (Explanation, error) {
	engine, err := history.Run{}.Under(d.Policy)
	if err != nil {
		return Explanation{}, err
	}
	state.Labels = engine.Standing(state).Labels
	x := Explanation{Verdict: Granted, Capabilities: []Finding{}}
	decision, err := engine.Decide(request, state)
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		x.Verdict, x.Code, x.Reason = Refused, refusal.Code, refusal.Reason
		if request.Escalate == nil {
			request.Escalate = &policy.Escalate{Reason: "to see which rule would decide"}
			decision, _ = engine.Decide(request, state) // refused again, it has no ruling
		}
	} else if err != nil {
		return x, err
	}
	x.Escalation = d.ruling(decision.Escalation)
	switch {
	case x.Verdict == Refused || x.Escalation == nil:
	case x.Escalation.Decision == policy.Ask:
		x.Verdict = Pending
	case x.Escalation.Decision == policy.Deny:
		x.Verdict, x.Code, x.Reason = Refused, policy.CodeEscalationDenied, x.Escalation.Why
	}
	if x.Verdict != Refused {
		x.TTLSeconds, x.EveryStep = decision.TTL.Seconds(), decision.Authority.Allow[len(request.Capabilities):]
	}
	after := condition.Run{Labels: d.labelsAfter(request, state, decision), Metadata: state.Metadata}
	x.AddsLabels = slices.DeleteFunc(slices.Clone(after.Labels), func(label string) bool { return slices.Contains(state.Labels, label) })
	if x.Code == policy.CodeTooComplex {
		return x, nil
	}
	for _, c := range request.Capabilities {
		finding, err := d.find(c, after)
		if err != nil {
			return x, err
		}
		x.Capabilities = append(x.Capabilities, finding)
	}
	return x, nil
}

func (d *Document) ruling(e *policy.Escalation) *Ruling {
	if e == nil {
		return nil
	}
	ruling := &Ruling{Rule: e.Rule, Decision: e.Verdict, Approvers: e.Approvers, Why: e.Why}
	if i := slices.IndexFunc(d.Policy.Escalation, func(r policy.Rule) bool { return r.Name == e.Rule }); i >= 0 {
		ruling.Place = d.rulePlace(i)
	}
	return ruling
}

// labelsAfter also serves a refused request, for which the engine names none.
func (d *Document) labelsAfter(request policy.Request, state policy.State, decision policy.Decision) []string {
	labels := slices.Concat(state.Labels, decision.Labels)
	entries := d.entries()
	for _, i := range capability.NewIndex(capabilities(entries)).Overlapping(request.Capabilities) {
		labels = append(labels, entries[i].Labels...)
	}
	return policy.SortedSet(labels)
}

func (d *Document) entries() []entry { return slices.Concat(d.scope, d.standing, d.everyStep) }

func (d *Document) find(c capability.Capability, run condition.Run) (f Finding, err error) {
	scope := capability.NewIndex(capabilities(d.scope))
	usable := func(i int) bool { return holds(d.scope[i].When, run) }
	wanted := scope.InheritUsable(only(c), usable)
	f.Capability = wanted[0]
	if f.Beyond, err = scope.Uncovered(wanted, usable); err != nil {
		return f, err
	}
	for _, i := range scope.Overlapping(wanted) {
		e, parts, cited := d.scope[i], wanted, &f.CoveredBy
		if !usable(i) {
			parts, cited = scope.Inherit(f.Beyond), &f.FailedWhen
		}
		if covered, _ := scope.Covered(parts, func(other int) bool { return other == i }); len(covered) > 0 {
			*cited = append(*cited, Citation{e.place, e.Entry})
		}
	}
	for _, e := range slices.Concat(d.standing, d.everyStep) {
		if held, _ := capability.NewIndex(only(e.Capability)).Covered(f.Beyond, nil); len(held) > 0 && holds(e.When, run) {
			f.HeldBy = append(f.HeldBy, Citation{e.place, e.Entry})
		}
	}
	for _, e := range d.forbid {
		if carves(e.Capability, c) {
			f.CarvedBy = append(f.CarvedBy, Citation{e.place, e.Entry})
		}
	}
	f.Forbidden = d.forbidsAll(wanted)
	return f, nil
}

func holds(when string, run condition.Run) bool {
	if when == "" {
		return true
	}
	compiled, err := condition.Compile(when)
	if err != nil {
		return false
	}
	result, err := compiled.Holds(run)
	return err == nil && result
}

func carves(forbid, c capability.Capability) bool {
	if forbid.Type.IsDriver() {
		return driverCarves(forbid, c)
	}
	if forbid.Mode == capability.Write && c.Mode == capability.Read {
		return false
	}
	if forbid.Transport().Type == capability.HTTP && c.Type == capability.TCP && forbid.Ports == nil {
		forbid.Ports = capability.Ports{80, 443}
	}
	return capability.Overlaps(c, history.Reach(forbid))
}

func (d *Document) forbidsAll(list []capability.Capability) bool {
	forbidden, err := capability.WhollyForbidden(list, d.Policy.Forbid)
	return err == nil && len(list) > 0 && len(forbidden) == len(list)
}
