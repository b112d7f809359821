package policy

import (
	"encoding/json"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Limits on a request.
const (
	MaxRequestBytes  = 64 << 10
	MaxCapabilities  = 64
	MaxStepNameBytes = 200
	MaxReasonBytes   = 2000
)

// Request is what a step asks for.
type Request struct {
	Step         string                  `json:"step"` // any text, so escape it before showing it
	Capabilities []capability.Capability `json:"capabilities"`
	TTLSeconds   int                     `json:"ttl_seconds,omitempty"`
	Adopt        int                     `json:"adopt,omitempty"` // a standing process to lend the network capabilities to
	Escalate     *Escalate               `json:"escalate,omitempty"`
}

// Escalate asks that what is beyond the scope or the budget be put to the escalation rules.
type Escalate struct {
	Reason string         `json:"reason"`          // any text, so escape it before showing it
	Budget budget.Amounts `json:"budget,omitzero"` // how much more
}

const adoptIsNetworkOnly = "an adopted process gets network capabilities only, so the request cannot have fs, root or port"

// ParseRequest reads a capability request in YAML or JSON, and returns it canonical.
func ParseRequest(text []byte) (Request, error) {
	return document.Read(text, MaxRequestBytes, DecodeRequest)
}

// DecodeRequest reads a capability request that is part of a larger document.
func DecodeRequest(n *document.Node) Request {
	n.Required().OnlyFields([]string{"step", "capabilities", "ttl_seconds", "adopt", "escalate"})
	r := Request{
		Step:         decodeShortText(n.Get("step").Required(), MaxStepNameBytes),
		Capabilities: decodeGrants(n.Get("capabilities"), MaxCapabilities),
		TTLSeconds:   n.Get("ttl_seconds").Count(),
		Adopt:        n.Get("adopt").Count(),
		Escalate:     decodeEscalate(n.Get("escalate")),
	}
	if r.Step == "" {
		n.Get("step").Failf("must not be empty")
	}
	if r.adoptsBeyondNetwork() {
		n.Get("adopt").Failf(adoptIsNetworkOnly)
	}
	if encoded, err := json.Marshal(r); err == nil && len(encoded) > MaxRequestBytes {
		n.Failf("the request is larger than %d KiB once it is written as JSON", MaxRequestBytes>>10)
	}
	return r
}

func decodeEscalate(n *document.Node) *Escalate {
	if !n.Given() {
		return nil
	}
	n.OnlyFields([]string{"reason", "budget"})
	reason := n.Get("reason").Required()
	reason.Name()
	return &Escalate{Reason: decodeShortText(reason, MaxReasonBytes), Budget: decodeRaise(n.Get("budget"), nil)}
}

func (r Request) adoptsBeyondNetwork() bool {
	return r.Adopt != 0 && !r.IsNetworkOnly()
}

// IsNetworkOnly reports whether a step with this request may adopt a process.
func (r Request) IsNetworkOnly() bool {
	return !slices.ContainsFunc(r.Capabilities, func(c capability.Capability) bool { return isLocal(c) && !c.Type.IsDriver() })
}

func isLocal(c capability.Capability) bool { return !c.Type.IsTraffic() }

func decodeShortText(n *document.Node, maxBytes int) string {
	if len(n.Text()) > maxBytes {
		n.Failf("is longer than %d bytes", maxBytes)
	}
	return n.Text()
}
