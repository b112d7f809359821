package gateway

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// usedAllowance is an allowance as a snapshot keeps it.
type usedAllowance struct {
	Capability capability.Capability `json:"capability"`
	// Tally is the same for those that share one.
	Tally    int   `json:"tally"`
	Requests int64 `json:"requests"`
	Bytes    int64 `json:"bytes"`
}

// Names returns what the guest has looked up, for Config.Names.
func (g *Gateway) Names() []string { return g.resolver.Names() }

// Used returns what a step has counted against its capabilities' own limits, for Config.Used. It is nil unless the step is open.
func (g *Gateway) Used(step string) ([]byte, error) {
	g.mu.Lock()
	open := g.steps[step]
	g.mu.Unlock()
	if open == nil {
		return nil, nil
	}
	s := &open.allowances
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []usedAllowance{}
	for _, text := range s.order {
		a := s.byText[text]
		first := slices.IndexFunc(s.order, func(other string) bool { return s.byText[other].used == a.used })
		all = append(all, usedAllowance{a.Capability, first, a.used.requests, a.used.bytes})
	}
	return json.Marshal(all)
}

// inherit takes over the state of the gateway that a snapshot was taken behind.
func (g *Gateway) inherit() error {
	for _, name := range g.config.Names {
		if _, err := g.resolver.Address(name); err != nil {
			return err
		}
	}
	g.inherited = map[string][]usedAllowance{}
	for step, encoded := range g.config.Used {
		var used []usedAllowance
		if err := json.Unmarshal(encoded, &used); err != nil {
			return err
		}
		g.inherited[step] = used
	}
	return nil
}

func (s *allowances) inherit(all []usedAllowance) {
	tallies := map[int]*tally{}
	for _, a := range all {
		text := a.Capability.String()
		tallies[a.Tally] = cmp.Or(tallies[a.Tally], &tally{a.Requests, a.Bytes})
		s.byText[text], s.order = allowance{a.Capability, tallies[a.Tally]}, append(s.order, text)
	}
}
