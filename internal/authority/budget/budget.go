// Package budget is the arithmetic of what a run may spend.
package budget

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Amounts are quantities of each budgeted thing: a cost, a total spent, or a raise. None is negative.
type Amounts struct {
	Steps       int64              `json:"steps,omitempty"`
	Requests    int64              `json:"requests,omitempty"`
	BytesOut    int64              `json:"bytes_out,omitempty"`
	Escalations int64              `json:"escalations,omitempty"`
	Sums        map[string]Decimal `json:"sums,omitempty"`
}

// Limits are the most that may be spent. What is nil, or not in Sums, is unlimited.
type Limits struct {
	Steps       *int64             `json:"steps,omitempty"`
	Requests    *int64             `json:"requests,omitempty"`
	BytesOut    *int64             `json:"bytes_out,omitempty"`
	Escalations *int64             `json:"escalations,omitempty"`
	Sums        map[string]Decimal `json:"sums,omitempty"`
}

// IsZero reports whether it amounts to nothing.
func (a Amounts) IsZero() bool {
	return a.Steps|a.Requests|a.BytesOut|a.Escalations == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(a.Sums)), func(d Decimal) bool { return d != 0 })
}

// Plus adds two amounts. A negative one counts as nothing, and a total stops at the largest number.
func (a Amounts) Plus(b Amounts) Amounts {
	total := Amounts{add(a.Steps, b.Steps), add(a.Requests, b.Requests), add(a.BytesOut, b.BytesOut), add(a.Escalations, b.Escalations), maps.Clone(a.Sums)}
	for name, value := range b.Sums {
		if total.Sums == nil {
			total.Sums = map[string]Decimal{}
		}
		total.Sums[name] = add(total.Sums[name], value)
	}
	return total
}

func add[T ~int64](a, b T) T { return a + min(max(b, 0), math.MaxInt64-a) }

// Raised returns the limits after approved raises. The number of escalations is never raised.
func (l Limits) Raised(by Amounts) Limits {
	raise := func(limit *int64, by int64) *int64 {
		if limit == nil {
			return nil
		}
		return new(add(*limit, by))
	}
	raised := Limits{raise(l.Steps, by.Steps), raise(l.Requests, by.Requests), raise(l.BytesOut, by.BytesOut), l.Escalations, maps.Clone(l.Sums)}
	for name, limit := range l.Sums {
		raised.Sums[name] = add(limit, by.Sums[name])
	}
	return raised
}

// Exhausted says which budget a cost does not fit.
type Exhausted struct{ Reason string }

func (e *Exhausted) Error() string { return e.Reason }

// Spend returns the total after a cost, or an *Exhausted if any part of the cost does not fit.
func (l Limits) Spend(spent, cost Amounts) (Amounts, error) {
	for _, counter := range []struct {
		name        string
		limit       *int64
		spent, cost int64
	}{
		{"steps", l.Steps, spent.Steps, cost.Steps},
		{"requests", l.Requests, spent.Requests, cost.Requests},
		{"bytes_out", l.BytesOut, spent.BytesOut, cost.BytesOut},
		{"escalations", l.Escalations, spent.Escalations, cost.Escalations},
	} {
		if counter.limit != nil {
			if err := fits(counter.name, *counter.limit, counter.spent, counter.cost); err != nil {
				return spent, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Sums)) {
		if err := fits(name, l.Sums[name], spent.Sums[name], cost.Sums[name]); err != nil {
			return spent, err
		}
	}
	return spent.Plus(cost), nil
}

func fits[T ~int64](name string, limit, spent, cost T) error {
	if cost > 0 && cost > limit-spent {
		return &Exhausted{fmt.Sprintf("the run's budget for %s is %v, of which %v is spent, and this takes %v", name, limit, spent, cost)}
	}
	return nil
}
