package policy

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// grantIndex is an index that keeps its list, for the sake of the entries' caps:
// max_requests and max_bytes_out.
type grantIndex struct {
	*capability.Index
	list    []capability.Capability
	hasCaps bool
}

func indexGrants(list []capability.Capability) grantIndex {
	return grantIndex{capability.NewIndex(list), list, slices.ContainsFunc(list, capability.Capability.IsLimited)}
}

// requireSharedCaps stops a request from multiplying an entry's cap by asking
// for it in several capabilities, each of which would get an allowance of its own.
func (x grantIndex) requireSharedCaps(wanted []capability.Capability, usable func(int) bool) error {
	if !x.hasCaps || len(wanted) < 2 {
		return nil
	}
	drawing := make(map[int][]capability.Capability)
	for _, c := range wanted {
		capped, err := x.Uncovered(only(c), func(i int) bool { return !x.list[i].IsLimited() && usable(i) })
		if err != nil {
			return tooComplex(err)
		}
		var drawnOn []int
		// Accepting no entry makes the index offer every one that would cover a part.
		if _, err := x.Uncovered(capped, func(i int) bool { drawnOn = append(drawnOn, i); return false }); err != nil {
			return tooComplex(err)
		}
		for _, i := range drawnOn {
			if !usable(i) {
				continue
			}
			drawing[i] = append(drawing[i], c)
			if entry, total := x.list[i], totalCaps(drawing[i]); isOver(total.Requests, entry.MaxRequests) || isOver(total.BytesOut, entry.MaxBytesOut) {
				return refusef(CodeBudgetExhausted, "several capabilities together pass the cap of %.300s: ask for them as one, or give each a share of the cap", entry)
			}
		}
	}
	return nil
}

func isOver(amount int64, limit *int64) bool { return limit != nil && amount > *limit }

func totalCaps(list []capability.Capability) budget.Amounts {
	var total budget.Amounts
	for _, c := range list {
		if c.MaxRequests != nil {
			total = total.Plus(budget.Amounts{Requests: *c.MaxRequests})
		}
		if c.MaxBytesOut != nil {
			total = total.Plus(budget.Amounts{BytesOut: *c.MaxBytesOut})
		}
	}
	return total
}

// cappedBy gives what is wanted the caps that it leaves out and that the entries have.
func (p plan) cappedBy(entries *capability.Index, usable func(int) bool) plan {
	p.wanted, p.beyond = entries.InheritUsable(p.wanted, usable), entries.InheritUsable(p.beyond, usable)
	return p
}
