package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Hold decides a request that the gateway met and that is not granted. The
// Decision lends a rule's whole within, and the Request describes that loan for
// the ledger and for Redecide. A *Refusal costs nothing, so that a process which
// knows nothing of Writ cannot use up the run's escalations on what no rule holds.
func (e *Engine) Hold(needs capability.Capability, s State) (Decision, Request, error) {
	wanted, err := canonicalGrants(only(needs), 1)
	if err != nil {
		return Decision{}, Request{}, err
	}
	if err := e.requireNotForbidden(wanted); err != nil {
		return Decision{}, Request{}, err
	}
	position, p, err := e.lendingRule(wanted, s)
	if err != nil {
		return Decision{}, Request{}, err
	}
	if err := cmp.Or(e.requireRoom(p, s), e.requireEscalationLeft(s)); err != nil {
		return Decision{}, Request{}, err
	}
	decision, err := e.escalate(p, position, s)
	if err != nil {
		return Decision{}, Request{}, err
	}
	return decision, Request{
		Step:         "hold:" + decision.Escalation.Rule,
		Capabilities: p.wanted,
		TTLSeconds:   int((p.ttl + time.Second - 1) / time.Second),
		Escalate:     &Escalate{Reason: fmt.Sprintf("a process needs %.300s", wanted[0])},
	}, nil
}

// lendingRule finds the position of the first rule that matches what is needed, and refuses unless it lends.
func (e *Engine) lendingRule(needs []capability.Capability, s State) (int, plan, error) {
	notHeld := &Refusal{Code: CodeEscalationRequired, Reason: "no rule holds " + summarize(needs), Beyond: needs}
	if isLocal(needs[0]) {
		return 0, plan{}, notHeld
	}
	asked := plan{beyond: needs}
	asked.now, _ = e.settle(s, needs, nil)
	for _, i := range e.rules.candidates(needs) {
		rule, p := &e.rules.list[i], asked
		loan := e.planLoan(rule.loan(), rule, s)
		if rule.Hold {
			p.now = loan.now
		}
		switch matches, err := e.matches(i, p); {
		case err != nil:
			return 0, plan{}, err
		case !matches:
			continue
		case rule.Decision == Deny:
			return 0, plan{}, refusef(CodeEscalationDenied, "the rule %s denies %s", rule.Name, summarize(needs))
		case !rule.Hold:
			return 0, plan{}, notHeld
		}
		// The loan is wider than the need, and must not carry what an earlier rule denies.
		if denying := e.rules.denying(i, loan.beyond, loan.now); denying != nil {
			return 0, plan{}, refusef(CodeEscalationDenied, "the rule %s denies part of what the rule %s would lend", denying.Name, rule.Name)
		}
		return i, loan, nil
	}
	return 0, plan{}, notHeld
}

// planLoan counts all that is lent as beyond, since the process holds none of it by asking.
func (e *Engine) planLoan(lent []capability.Capability, rule *Rule, s State) plan {
	now, _ := e.settle(s, lent, nil)
	return plan{wanted: lent, beyond: lent, now: now, ttl: time.Duration(cmp.Or(rule.MaxTTL, e.budget.MaxTTL)), isLoan: true}
}

// loan returns what the rule lends: nothing, unless it has hold.
func (r Rule) loan() []capability.Capability {
	if !r.Hold {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Within), isLocal)
}
