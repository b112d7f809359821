package replay

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

const codeCapabilityExhausted = "capability_exhausted"

// policyDenials are the codes that another policy could change.
var policyDenials = []string{
	capability.CodeNotGranted, capability.CodeForbidden, capability.CodeAmbiguous, capability.CodeAmountUnclear,
	policy.CodeBudgetExhausted, policy.CodeEscalationDenied, codeCapabilityExhausted,
}

func (r *replayer) action(e ledger.Entry) {
	if e.Kind == ledger.Denial && !slices.Contains(policyDenials, e.Code) || e.Step != "" && r.own.steps[e.Step] == nil {
		return
	}
	r.Actions++
	own, changed := r.own.rule(e), r.changed.rule(e)
	was, hinge := Allowed, ""
	if e.Kind == ledger.Use {
		hinge = untestedArguments(own, changed)
		r.own.pay(e, own)
		r.changed.pay(e, changed)
	} else {
		was = Denied
		ownHinge := r.own.hinge(e, own)
		if hinge = r.changed.hinge(e, changed); own.verdict == changed.verdict && hinge == ownHinge && (hinge != "" || e.Code == policy.CodeEscalationDenied) {
			return
		}
		if changed.verdict == Allowed && hinge == "" && ownHinge != "" {
			own.verdict = Denied // It was the hinge that refused it.
		}
		if hinge == "" && own.verdict != changed.verdict {
			r.changed.pay(e, changed)
		}
	}
	if changed.verdict == Allowed && hinge != "" {
		r.Unknowns.add(e.Seq, Finding{Subject: history.Describe(e.Action), Was: was, Now: Unclear, Why: "it turns on what the ledger does not record, against " + hinge})
		return
	}
	r.compare(e, history.Describe(e.Action), was, own.outcome, changed.outcome)
}

// untestedArguments names the checks that a use's arguments have not been seen to pass.
func untestedArguments(own, changed ruling) string {
	untested := without(changed.checkedBy, own.checkedBy)
	if len(own.grantedBy) == 0 || len(without(own.grantedBy, changed.grantedBy)) > 0 {
		untested = append(untested, changed.grantedBy...)
	}
	return strings.Join(untested, " and ")
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

// hinge names what could still refuse a denied action that seems allowed: a denial records no arguments and no cost.
func (w *world) hinge(e ledger.Entry, r ruling) string {
	if r.verdict != Allowed {
		return ""
	}
	hinges := slices.Concat(r.grantedBy, r.checkedBy)
	limits := w.engine.Limits(w.state.Raised)
	limits.Steps, limits.Escalations, limits.Requests = nil, nil, nil
	if e.Code == policy.CodeBudgetExhausted && (limits.BytesOut != nil || len(r.checkedBy) > 0) {
		text, _ := json.Marshal(limits) // numbers always marshal
		hinges = append(hinges, "the budget "+string(text))
	}
	if e.Code == codeCapabilityExhausted && r.capped != "" && strings.Contains(r.capped, "max_bytes_out=") {
		hinges = append(hinges, r.capped)
	}
	return strings.Join(hinges, " and ")
}

func (w *world) rule(e ledger.Entry) ruling {
	r := w.ruleUnderOwner(e)
	if r.heldBy != nil && e.Command != "" {
		if held := answerOf(w.engine.Hold(*r.heldBy, w.state)); held.verdict != Denied {
			r.outcome = outcome{held.verdict, "it is held, and " + held.why}
		}
	}
	if r.verdict == Allowed && e.Protocol != string(capability.FS) && !e.IsInbound() && !e.IsDriven() {
		e.Kind = ledger.Use
		if _, err := w.engine.Limits(w.state.Raised).Spend(w.state.Spent, history.Cost(e)); err != nil {
			return ruling{outcome: outcome{Denied, err.Error()}}
		}
	}
	return r
}

func (w *world) ruleUnderOwner(e ledger.Entry) ruling {
	s := w.steps[e.Step]
	if s == nil {
		return w.standing.at(e.Time).rule(e.Action)
	}
	r := ruling{outcome: outcome{Denied, "its step is not granted"}}
	switch {
	case s.held == nil:
	case e.Time.After(s.deadline):
		r.why = "its step has expired"
	default:
		r = s.held.at(e.Time).rule(e.Action)
	}
	if s.isLoan && r.verdict == Denied {
		for _, h := range w.borrowers(e) {
			if direct := h.rule(e.Action); direct.verdict == Allowed {
				return direct
			}
		}
	}
	return r
}

func (w *world) pay(e ledger.Entry, r ruling) {
	if r.verdict == Denied || e.Protocol == string(capability.FS) {
		return
	}
	e.Kind = ledger.Use
	cost := history.Cost(e)
	w.spend(cost)
	if r.capped != "" {
		r.holding.used[r.capped] = r.holding.used[r.capped].Plus(cost)
	}
}
