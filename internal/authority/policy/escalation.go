package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Escalation is what a request needs beyond its scope and budget, and what the rules say to that.
type Escalation struct {
	Rule           string                  `json:"rule,omitempty"` // empty if none matched
	Verdict        string                  `json:"verdict"`
	Beyond         []capability.Capability `json:"beyond,omitempty"`
	Raise          budget.Amounts          `json:"raise,omitzero"`
	TTL            time.Duration           `json:"ttl,omitempty"`             // the step's, if that is over the run's max_ttl
	Loan           bool                    `json:"loan,omitempty"`            // from Hold
	Approvers      []string                `json:"approvers,omitempty"`       // with Ask; if there is none, any approver may decide
	PendingTimeout time.Duration           `json:"pending_timeout,omitempty"` // with Ask
	Why            string                  `json:"why,omitempty"`             // with Deny, or when more than the rule itself calls for a person
}

// ruleIndex finds the few rules that can match, among many.
type ruleIndex struct {
	list      []Rule
	within    grantIndex // of every rule's within, in order
	owners    []int      // the rule of each entry of within
	unbounded []int      // the rules that have no within
}

func indexRules(rules []Rule) ruleIndex {
	index := ruleIndex{list: rules}
	var within []capability.Capability
	for i, rule := range rules {
		within = append(within, rule.Within...)
		index.owners = append(index.owners, slices.Repeat([]int{i}, len(rule.Within))...)
		if len(rule.Within) == 0 {
			index.unbounded = append(index.unbounded, i)
		}
	}
	index.within = indexGrants(within)
	return index
}

// candidates lists in order the rules that may match: for a rule that denies, all but its `when` does.
func (x ruleIndex) candidates(beyond []capability.Capability) []int {
	found := slices.Clone(x.unbounded)
	for _, entry := range x.within.Overlapping(beyond) {
		found = append(found, x.owners[entry])
	}
	if len(beyond) == 0 {
		for i, rule := range x.list {
			if rule.Decision != Deny {
				found = append(found, i)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (x ruleIndex) ownedBy(rule int) func(entry int) bool {
	return func(entry int) bool { return x.owners[entry] == rule }
}

func (x ruleIndex) covers(rule int, p plan) (bool, error) {
	p = p.cappedBy(x.within.Index, x.ownedBy(rule))
	outside, err := x.within.Uncovered(p.beyond, x.ownedBy(rule))
	if err != nil {
		return false, tooComplex(err)
	}
	return len(outside) == 0 && x.within.requireSharedCaps(p.wanted, x.ownedBy(rule)) == nil, nil
}

// denying returns the first rule before the given one that denies some of beyond, or nil.
func (x ruleIndex) denying(before int, beyond []capability.Capability, now situation) *Rule {
	for _, i := range x.candidates(beyond) {
		if rule := &x.list[i]; i < before && rule.Decision == Deny && now.mayHold(rule.When) {
			return rule
		}
	}
	return nil
}

// firstMatch returns the position of the rule that decides a plan, or -1.
func (e *Engine) firstMatch(p plan) (int, error) {
	for _, i := range e.rules.candidates(p.beyond) {
		if matches, err := e.matches(i, p); matches || err != nil {
			return i, err
		}
	}
	return -1, nil
}

// matches takes one of the plan's candidates.
func (e *Engine) matches(i int, p plan) (bool, error) {
	rule := &e.rules.list[i]
	if rule.Decision == Deny {
		return p.now.mayHold(rule.When), nil
	}
	if e.shortfall(rule, p) != "" {
		return false, nil
	}
	return e.rules.covers(i, p)
}

// shortfall says what, besides its within, keeps a rule that allows or asks from matching.
func (e *Engine) shortfall(rule *Rule, p plan) string {
	switch {
	case p.ttl > e.longestUnder(rule):
		return "its max_ttl is " + e.longestUnder(rule).String()
	case !isAtMost(p.raise, rule.Budget):
		return "the raise is over its budget"
	case !p.now.holds(rule.When):
		return p.now.explain(rule.When)
	}
	return ""
}

func (e *Engine) longestUnder(rule *Rule) time.Duration {
	return time.Duration(cmp.Or(rule.MaxTTL, e.terms.Policy.Budget.withDefaults().MaxTTL))
}

// escalate gives the verdict on a plan of the rule at a position. For -1, that is Deny.
func (e *Engine) escalate(p plan, position int, s State) (Decision, error) {
	escalation := &Escalation{Verdict: Deny, Beyond: orNil(p.beyond), Raise: p.raise, Loan: p.isLoan}
	if p.ttl > time.Duration(e.budget.MaxTTL) {
		escalation.TTL = p.ttl
	}
	denied := Decision{Labels: SortedSet(s.Labels), Escalation: escalation}
	if position < 0 {
		escalation.Why = e.whyNoRule(p, escalation)
		return denied, nil
	}
	rule := &e.rules.list[position]
	escalation.Rule = rule.Name
	if rule.Decision != Allow && rule.Decision != Ask {
		escalation.Why = fmt.Sprintf("the rule %s denies %s", rule.Name, escalation.need())
		return denied, nil
	}
	earlier := e.rules.asking(position, p)
	approvers, exist := commonApprovers(append(earlier, rule))
	switch {
	case !exist:
		escalation.Why = fmt.Sprintf("the rule %s asks about part of this, and no approver may decide all of it: ask for that part in a step of its own", earlier[0].Name)
		return denied, nil
	case len(earlier) > 0:
		escalation.Why = fmt.Sprintf("the rule %s asks a person about part of this", earlier[0].Name)
	case rule.Decision == Allow:
		undone, err := e.undoneNarrowing(p)
		if err != nil {
			return Decision{}, err
		}
		if undone == "" {
			escalation.Verdict = Allow
			return e.grant(p, rule, escalation), nil
		}
		escalation.Why = "the run narrowed its own " + undone + ", so only a person can widen it"
	}
	escalation.Verdict, escalation.Approvers = Ask, approvers
	escalation.PendingTimeout = cmp.Or(time.Duration(rule.PendingTimeout), DefaultPendingTimeout)
	return e.grant(p, rule, escalation), nil
}

// undoneNarrowing names a limit that the run set itself and that the plan passes, or returns "".
func (e *Engine) undoneNarrowing(p plan) (string, error) {
	if own := e.budget.MaxTTL; p.ttl > time.Duration(own) && own < e.terms.Policy.Budget.withDefaults().MaxTTL {
		return "max_ttl", nil
	}
	if e.raisesOwnLimit(p.raise) {
		return "budget", nil
	}
	if e.ownScope == nil {
		return "", nil
	}
	outside, err := e.ownScope.Uncovered(p.beyond, nil)
	if err != nil {
		return "", tooComplex(err)
	}
	if len(outside) > 0 {
		return "scope", nil
	}
	return "", nil
}

// whyNoRule also names the first rule that came close.
func (e *Engine) whyNoRule(p plan, escalation *Escalation) string {
	why := "no escalation rule matches " + escalation.need() + e.failedCondition(p)
	for _, i := range e.rules.candidates(p.beyond) {
		if rule := &e.rules.list[i]; rule.Decision != Deny {
			return fmt.Sprintf("%s; for the rule %s, %s", why, rule.Name, cmp.Or(e.shortfall(rule, p), "part of that is outside its within"))
		}
	}
	return why
}

func (x *Escalation) need() string {
	var parts []string
	if len(x.Beyond) > 0 {
		parts = append(parts, summarize(x.Beyond))
	}
	if !x.Raise.IsZero() {
		parts = append(parts, "a raise of the budget")
	}
	if x.TTL != 0 {
		parts = append(parts, "a TTL of "+x.TTL.String())
	}
	return strings.Join(parts, " and ")
}
