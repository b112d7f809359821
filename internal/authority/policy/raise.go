package policy

import (
	"maps"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

const escalationsAreFixed = "the number of escalations cannot be raised"

// decodeRaise reads amounts to add to a budget. Given that budget, it refuses a sum that is not in it.
func decodeRaise(n *document.Node, of *Budget) budget.Amounts {
	if escalations := n.Get("escalations"); escalations.Given() {
		escalations.Failf(escalationsAreFixed)
	}
	n.OnlyFields([]string{"steps", "requests", "bytes_out", "sums"})
	raise := budget.Amounts{Steps: decodeWhole(n.Get("steps")), Requests: decodeWhole(n.Get("requests")), BytesOut: decodeBytes(n.Get("bytes_out"))}
	seen := map[string]bool{}
	add := func(name string, at, amount *document.Node) {
		if seen[name] {
			at.Failf("an earlier sum has this name")
		}
		seen[name] = true
		if of != nil {
			if _, exists := of.sum(name); !exists {
				at.Failf("the policy's budget has no sum named %.80q", name)
			}
		}
		if more := decodeDecimal(amount.Required()); more > 0 {
			put(&raise.Sums, name, more)
		}
	}
	sums := n.Get("sums")
	if sums.IsMapping() {
		for _, entry := range sums.Entries(MaxSums) {
			add(entry.Key(), entry, entry)
		}
		return raise
	}
	for _, item := range sums.Items(MaxSums) {
		item.Required().OnlyFields([]string{"name", "max"})
		name := item.Get("name").Required()
		add(decodeShortText(name, document.MaxKeyBytes), name, item.Get("max"))
	}
	return raise
}

// effectiveRaise drops what was asked for but is unlimited, since that needs no escalation.
func (b Budget) effectiveRaise(asked budget.Amounts) (budget.Amounts, error) {
	if asked.Escalations != 0 {
		return budget.Amounts{}, refusef(CodeInvalid, "escalate.budget: "+escalationsAreFixed)
	}
	if min(asked.Steps, asked.Requests, asked.BytesOut) < 0 {
		return budget.Amounts{}, refusef(CodeInvalid, "escalate.budget: an amount is negative")
	}
	ifLimited := func(limit *int64, amount int64) int64 {
		if limit == nil {
			return 0
		}
		return amount
	}
	raise := budget.Amounts{
		Steps:    ifLimited(b.Steps, asked.Steps),
		Requests: ifLimited(b.Requests, asked.Requests),
		BytesOut: ifLimited(b.BytesOut, asked.BytesOut),
	}
	for _, name := range slices.Sorted(maps.Keys(asked.Sums)) {
		switch _, exists := b.sum(name); {
		case !exists:
			return budget.Amounts{}, refusef(CodeInvalid, "escalate.budget.sums: the run has no sum named %.80q", name)
		case asked.Sums[name] < 0:
			return budget.Amounts{}, refusef(CodeInvalid, "escalate.budget.sums: %s is negative", name)
		case asked.Sums[name] > 0:
			put(&raise.Sums, name, asked.Sums[name])
		}
	}
	return raise, nil
}

// isAtMost reports whether no part of a raise is over the same part of most.
func isAtMost(raise, most budget.Amounts) bool {
	for name, amount := range raise.Sums {
		if amount > most.Sums[name] {
			return false
		}
	}
	return raise.Steps <= most.Steps && raise.Requests <= most.Requests && raise.BytesOut <= most.BytesOut
}

// raisesOwnLimit reports whether a raise touches a limit that the run set below its policy's.
func (e *Engine) raisesOwnLimit(raise budget.Amounts) bool {
	own, outer := e.terms.Budget, e.terms.Policy.Budget
	for _, sum := range own.Sums {
		if existing, exists := outer.sum(sum.Name); raise.Sums[sum.Name] > 0 && (!exists || sum.Max < existing.Max) {
			return true
		}
	}
	lower := func(own, outer *int64) bool { return own != nil && (outer == nil || *own < *outer) }
	return raise.Steps > 0 && lower(own.Steps, outer.Steps) ||
		raise.Requests > 0 && lower(own.Requests, outer.Requests) ||
		raise.BytesOut > 0 && lower(own.BytesOut, outer.BytesOut)
}
