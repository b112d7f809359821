// Package policy reads policies and requests, and decides what a step is granted.
//
// A Policy narrowed by a RunRequest gives the Terms of a run, and the Terms
// decide each step's Request. Whatever this version would not enforce is refused
// when it is read.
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
	MaxRules       = 2000 // in each of scope, standing, every_step and forbid
)

const currentVersion = 1

// Error is the type of every error from Parse, ParseRequest and ParseRunRequest.
type Error = document.Error

// Policy is the most that a run may ever do.
type Policy struct {
	Version   int                     `json:"version"`
	Scope     []capability.Capability `json:"scope,omitempty"`      // a step gets any part of this by asking
	Standing  []capability.Capability `json:"standing,omitempty"`   // held outside any step, and not added to steps
	EveryStep []capability.Capability `json:"every_step,omitempty"` // added to every step
	Forbid    []capability.Capability `json:"forbid,omitempty"`     // carved out of all the above
	Budget    Budget                  `json:"budget"`
	Upstreams map[string]Upstream     `json:"upstreams,omitempty"` // by canonical host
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
	if escalation := n.Get("escalation"); len(escalation.Items(MaxRules)) > 0 {
		escalation.Unsupported()
	}
	if inside := n.Get("steps_from_inside"); inside.Bool() {
		inside.Unsupported()
	}
	p := Policy{
		Version:   currentVersion,
		Scope:     decodeGrants(n.Get("scope"), MaxRules),
		Standing:  decodeGrants(n.Get("standing"), MaxRules),
		EveryStep: decodeGrants(n.Get("every_step"), MaxRules),
		Forbid:    decodeCapabilities(n.Get("forbid"), MaxRules, capability.Capability.CanonicalForbid),
		Budget:    decodeBudget(n.Get("budget")).withDefaults(),
		Upstreams: decodeUpstreams(n.Get("upstreams")),
	}
	if len(p.canonicalJSON()) > MaxPolicyBytes {
		n.Failf("the policy is larger than %d KiB once it is written as JSON", MaxPolicyBytes>>10)
	}
	return p
}

// Hash identifies a canonical policy, however its document was spelled.
func (p Policy) Hash() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(p.canonicalJSON()))
}

func (p Policy) canonicalJSON() []byte {
	encoded, err := json.Marshal(p)
	if err != nil {
		panic(fmt.Sprintf("policy: no field can fail to marshal, yet: %v", err))
	}
	return encoded
}
