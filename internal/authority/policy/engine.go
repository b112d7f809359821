package policy

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// State is what a run has done so far.
type State struct {
	Labels   []string          `json:"labels,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Spent    budget.Amounts    `json:"spent,omitzero"`
	Raised   budget.Amounts    `json:"raised,omitzero"` // by approved escalations
}

// Engine decides for one run. It never changes, so it is safe for concurrent use.
// What it returns shares memory with the Terms, and must not be modified.
type Engine struct {
	terms      Terms
	budget     Budget // the policy's, narrowed by the run's
	metering   capability.Metering
	holds      []capability.Capability
	conditions conditions

	entries   []Entry    // scope, then every_step, then standing
	granting  grantIndex // of entries
	labelled  []Entry
	labelling *capability.Index // of labelled
	forbid    *capability.Index
	ownScope  *capability.Index // nil if the run declared none
	rules     ruleIndex

	standing, everyStep []automatic
}

// Compile builds the indexes and the CEL programs of a run.
func (t Terms) Compile() (*Engine, error) {
	p, own := t.Policy, t.Budget
	own.MaxTTL = t.MaxTTL
	e := &Engine{
		terms:      t,
		budget:     p.Budget.withDefaults().narrowedBy(own),
		conditions: conditions{},
		entries:    p.entries(),
		forbid:     capability.NewIndex(p.Forbid),
		rules:      indexRules(p.Escalation),
	}
	for _, entry := range e.entries {
		if err := e.conditions.add(entry.When); err != nil {
			return nil, refusef(CodeInvalid, "%.300s: when: %v", entry.Capability, err)
		}
		if len(entry.Labels) > 0 {
			e.labelled = append(append(e.labelled, entry), entry.atOrigins(p.Upstreams)...)
		}
	}
	for _, rule := range p.Escalation {
		if err := e.conditions.add(rule.When); err != nil {
			return nil, refusef(CodeInvalid, "rule %s: when: %v", rule.Name, err)
		}
		if rule.Hold {
			e.holds = append(e.holds, rule.loan()...)
		}
	}
	if t.Scope != nil {
		e.ownScope = capability.NewIndex(*t.Scope)
	}
	e.metering = e.budget.metering()
	e.granting = indexGrants(capabilitiesOf(e.entries))
	e.labelling = capability.NewIndex(capabilitiesOf(e.labelled))
	e.standing, e.everyStep = e.automatics(p.Standing), e.automatics(p.EveryStep)
	return e, nil
}

// Limits returns the run's budget after approved raises.
func (e *Engine) Limits(raised budget.Amounts) budget.Limits { return e.budget.limits().Raised(raised) }

// Standing returns what the run's processes hold outside any step, and the run's labels with it.
func (e *Engine) Standing(s State) Decision {
	now, held := e.settle(s, nil, nil)
	return Decision{Authority: e.authority(held.standing, nil), Labels: now.run.Labels}
}

// authority widens the run's own scope by what was approved, which it would otherwise cut.
func (e *Engine) authority(allow, approved []capability.Capability) capability.Authority {
	within := e.terms.Scope
	if within != nil && len(approved) > 0 {
		within = new(slices.Concat(*within, approved))
	}
	return capability.Authority{Allow: allow, Within: within, Forbid: e.terms.Policy.Forbid, Metering: e.metering, Holds: e.holds}
}

// qualifying selects, of the first count entries, those whose condition holds.
func (e *Engine) qualifying(count int, now situation) func(int) bool {
	return func(i int) bool { return i < count && now.holds(e.entries[i].When) }
}

func only(c capability.Capability) []capability.Capability { return []capability.Capability{c} }
