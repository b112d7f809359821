// Package policy reads policies and requests, and decides what a step is granted.
//
// A Policy narrowed by a RunRequest gives the Terms of a run, and the Terms
// compile to an Engine, which decides each step's Request against the run's State.
// Whatever this version would not enforce is refused when it is read.
package policy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Limits on a policy.
const (
	MaxPolicyBytes = 1 << 20
	MaxRules       = 2000 // in each of scope, standing, every_step, forbid and escalation
)

const currentVersion = 1

// Error is the type of every error from Parse, ParseRequest and ParseRunRequest.
type Error = document.Error

// Policy is the most that a run may ever do.
type Policy struct {
	Version         int                     `json:"version"`
	Scope           []Entry                 `json:"scope,omitempty"`             // a step gets any part of this by asking
	Standing        []Entry                 `json:"standing,omitempty"`          // held outside any step, and not added to steps
	EveryStep       []Entry                 `json:"every_step,omitempty"`        // added to every step
	StepsFromInside bool                    `json:"steps_from_inside,omitempty"` // standing processes may ask for steps
	Forbid          []capability.Capability `json:"forbid,omitempty"`            // carved out of all else, escalations too
	Budget          Budget                  `json:"budget"`
	Escalation      []Rule                  `json:"escalation,omitempty"` // the first match decides
	Upstreams       map[string]Upstream     `json:"upstreams,omitempty"`  // by canonical host
}

// Parse reads a policy in YAML or JSON, and returns it canonical. Its JSON gives
// the same policy again, through Parse or json.Unmarshal.
func Parse(text []byte) (Policy, error) {
	return document.Read(text, MaxPolicyBytes, decodePolicy)
}

func decodePolicy(n *document.Node) Policy {
	n.Required()
	if version := n.Get("version"); version.Count() > currentVersion {
		version.Unsupported()
	}
	n.OnlyFields([]string{
		"version", "scope", "standing", "every_step", "forbid", "budget", "upstreams", "escalation", "steps_from_inside",
	})
	compiled := conditions{}
	p := Policy{
		Version:         currentVersion,
		Scope:           decodeEntries(n.Get("scope"), compiled),
		Standing:        decodeEntries(n.Get("standing"), compiled),
		EveryStep:       decodeEntries(n.Get("every_step"), compiled),
		StepsFromInside: n.Get("steps_from_inside").Bool(),
		Forbid:          decodeCapabilities(n.Get("forbid"), MaxRules, capability.Capability.CanonicalForbid),
		Budget:          decodePolicyBudget(n.Get("budget")),
	}
	refuseIrrevocableConditions(n.Get("standing"))
	refuseStandingDrivers(n.Get("standing"))
	p.Escalation = decodeRules(n.Get("escalation"), p.Budget, compiled)
	p.Upstreams = decodeUpstreams(n.Get("upstreams"), capability.Authority{Allow: capabilitiesOf(p.Standing), Forbid: p.Forbid})
	// A policy that has failed already may not marshal.
	if encoded, err := json.Marshal(p); err == nil && len(encoded) > MaxPolicyBytes {
		n.Failf("the policy is larger than %d KiB once it is written as JSON", MaxPolicyBytes>>10)
	}
	return p
}

// Hash identifies a canonical policy, however its document was spelled.
func (p Policy) Hash() string {
	encoded, err := json.Marshal(p)
	if err != nil {
		panic(fmt.Sprintf("policy: no field of a canonical policy can fail to marshal, yet: %v", err))
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))
}
