package learn

import (
	"cmp"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// spending is what one run took of its budget.
type spending struct {
	spent budget.Amounts
	// room is the most that a step needed in order to be granted, which can be more than was ever spent.
	room       budget.Amounts
	raises     budget.Amounts
	longest    time.Duration
	unmeasured bool // bytes went unrecorded
}

func (s *spending) ask(request policy.Request) {
	var caps budget.Amounts
	for _, c := range request.Capabilities {
		caps = caps.Plus(budget.Amounts{Requests: *cmp.Or(c.MaxRequests, new(int64)), BytesOut: *cmp.Or(c.MaxBytesOut, new(int64))})
	}
	s.room.Steps = max(s.room.Steps, s.spent.Steps+1)
	if slices.ContainsFunc(request.Capabilities, capability.Capability.Sends) {
		needed := s.spent.Plus(budget.Amounts{Requests: max(caps.Requests, 1), BytesOut: max(caps.BytesOut, 1)})
		s.room.Requests, s.room.BytesOut = max(s.room.Requests, needed.Requests), max(s.room.BytesOut, needed.BytesOut)
	}
	if request.Escalate != nil {
		s.raises = s.raises.Plus(request.Escalate.Budget)
	}
	s.longest = max(s.longest, time.Duration(request.TTLSeconds)*time.Second)
}

func (s *spending) add(e ledger.Entry) {
	s.spent = s.spent.Plus(history.Cost(e))
	switch e.Kind {
	case ledger.StepGranted, ledger.StepRenewed:
		s.longest = max(s.longest, history.TTL(e))
	case ledger.Use:
		s.unmeasured = s.unmeasured || !e.IsInbound() && !e.IsDriven() && (e.Protocol != string(capability.HTTP) || e.BytesOut == 0)
	}
}

func (s *spending) addUnmeasured() {
	s.spent.Requests++
	s.unmeasured = true
}

// budget never passes the run's policy, so what was raised by a rule is raised by it again.
func (s *spending) budget(run history.Run) policy.Budget {
	most, own := run.Policy.Budget, *run.Request.Budget
	limit := func(needed int64, own, most *int64, mustStay bool) *int64 {
		if mustStay {
			return most
		}
		// A run starts only if its own budget is inside its policy's.
		needed = max(needed, *cmp.Or(own, &needed))
		return new(min(needed, *cmp.Or(most, &needed)))
	}
	// Headers differ from run to run, so bytes get slack.
	const kilobyte = 1000
	bytes := max((min(s.spent.BytesOut, 1<<60)*2+kilobyte-1)/kilobyte*kilobyte, s.room.BytesOut, min(s.room.BytesOut, 1)*kilobyte)
	b := policy.Budget{
		Steps:       limit(max(s.spent.Steps, s.room.Steps), own.Steps, most.Steps, s.raises.Steps > 0),
		Requests:    limit(max(s.spent.Requests, s.room.Requests), own.Requests, most.Requests, s.raises.Requests > 0),
		BytesOut:    limit(bytes, own.BytesOut, most.BytesOut, s.raises.BytesOut > 0 || s.unmeasured),
		Escalations: limit(s.spent.Escalations, own.Escalations, most.Escalations, false),
		MaxTTL:      min(max(policy.Duration(s.longest), own.MaxTTL, policy.Duration(time.Second)), most.MaxTTL),
	}
	for _, sum := range most.Sums {
		needed := s.spent.Sums[sum.Name]
		if i := sumNamed(own.Sums, sum.Name); i >= 0 {
			needed = max(needed, own.Sums[i].Max)
		}
		sum.Max = min(sum.Max, needed)
		b.Sums = append(b.Sums, sum)
	}
	return b
}

func sumNamed(sums []policy.SumLimit, name string) int {
	return slices.IndexFunc(sums, func(sum policy.SumLimit) bool { return sum.Name == name })
}

// widest takes the larger of each limit, since a budget is for one run.
func widest(a *policy.Budget, b policy.Budget) policy.Budget {
	if a == nil {
		return b
	}
	larger := func(a, b *int64) *int64 {
		if a == nil || b == nil {
			return nil
		}
		return new(max(*a, *b))
	}
	wide := policy.Budget{
		Steps: larger(a.Steps, b.Steps), Requests: larger(a.Requests, b.Requests), BytesOut: larger(a.BytesOut, b.BytesOut),
		Escalations: larger(a.Escalations, b.Escalations), MaxTTL: max(a.MaxTTL, b.MaxTTL), Sums: a.Sums,
	}
	for _, sum := range b.Sums {
		if i := sumNamed(wide.Sums, sum.Name); i >= 0 {
			wide.Sums[i].Max = max(wide.Sums[i].Max, sum.Max)
		} else {
			wide.Sums = append(wide.Sums, sum)
		}
	}
	return wide
}
