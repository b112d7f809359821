package gateway

import (
	"fmt"
	"slices"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A tally is what has been counted against a capability's max_requests and max_bytes_out.
type tally struct{ requests, bytes int64 }

// An allowance is a capability with limits. The parts of one that was narrowed share its tally.
type allowance struct {
	capability.Capability
	used *tally
}

func (a allowance) hasRoom(cost tally) bool {
	fits := func(limit *int64, used, cost int64) bool { return limit == nil || cost == 0 || cost <= *limit-used }
	return fits(a.MaxRequests, a.used.requests, cost.requests) && fits(a.MaxBytesOut, a.used.bytes, cost.bytes)
}

func (a allowance) exhausted() *capability.Denial {
	return deny(CodeCapabilityExhausted, fmt.Sprintf("no room after %d requests and %d bytes in %s", a.used.requests, a.used.bytes, a.Capability))
}

// allowances are all that a step has ever held, so that no renewal resets one.
type allowances struct {
	mu     sync.Mutex
	byText map[string]allowance
	order  []string
}

// renew must know each capability before take is asked about it.
func (s *allowances) renew(limited []capability.Capability) {
	s.mu.Lock()
	defer s.mu.Unlock()
	texts := make([]string, len(limited))
	for i, c := range limited {
		texts[i] = c.String()
	}
	replaced := slices.DeleteFunc(slices.Clone(s.order), func(text string) bool { return slices.Contains(texts, text) })
	for i, c := range limited {
		if _, known := s.byText[texts[i]]; known {
			continue
		}
		used := &tally{}
		if j := slices.IndexFunc(replaced, func(text string) bool { return isPartOf(c, s.byText[text].Capability) }); j >= 0 {
			used = s.byText[replaced[j]].used
		}
		s.byText[texts[i]], s.order = allowance{c, used}, append(s.order, texts[i])
	}
}

// isPartOf ignores limits, and errs towards true.
func isPartOf(part, whole capability.Capability) bool {
	whole.MaxRequests, whole.MaxBytesOut = nil, nil
	beyond, _ := capability.Uncovered([]capability.Capability{part}, []capability.Capability{whole})
	return len(beyond) == 0
}

// take counts a cost against one capability of each list, or against none at all.
func (s *allowances) take(lists [][]capability.Capability, cost tally) ([]allowance, *capability.Denial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var chosen []allowance
	for _, list := range lists {
		i := slices.IndexFunc(list, func(c capability.Capability) bool { return s.byText[c.String()].hasRoom(cost) })
		if i < 0 {
			return nil, s.byText[list[0].String()].exhausted()
		}
		chosen = append(chosen, s.byText[list[i].String()])
	}
	count(chosen, cost)
	return chosen, nil
}

// takeMore counts further bytes against what take chose.
func (s *allowances) takeMore(chosen []allowance, cost tally) *capability.Denial {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range chosen {
		if !a.hasRoom(cost) {
			return a.exhausted()
		}
	}
	count(chosen, cost)
	return nil
}

func (s *allowances) giveBack(chosen []allowance, cost tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count(chosen, tally{-cost.requests, -cost.bytes})
}

// count adds to each tally once, however many of the allowances share it.
func count(chosen []allowance, cost tally) {
	for i, a := range chosen {
		if !slices.ContainsFunc(chosen[:i], func(earlier allowance) bool { return earlier.used == a.used }) {
			a.used.requests += cost.requests
			a.used.bytes += cost.bytes
		}
	}
}
