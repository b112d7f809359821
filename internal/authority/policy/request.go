package policy

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// Limits on a request.
const (
	MaxRequestBytes  = 64 << 10
	MaxCapabilities  = 64
	MaxStepNameBytes = 200
)

// Request is what a step asks for.
type Request struct {
	Step         string                  `json:"step"` // any text, so escape it before showing it
	Capabilities []capability.Capability `json:"capabilities"`
	TTLSeconds   int                     `json:"ttl_seconds,omitempty"`
	Adopt        int                     `json:"adopt,omitempty"` // a standing process to lend the network capabilities to
}

const adoptIsNetworkOnly = "an adopted process gets network capabilities only, so the request cannot have fs or root"

// ParseRequest reads a capability request in YAML or JSON, and returns it canonical.
func ParseRequest(text []byte) (Request, error) {
	return document.Read(text, MaxRequestBytes, DecodeRequest)
}

// DecodeRequest reads a capability request that is part of a larger document.
func DecodeRequest(n *document.Node) Request {
	n.Required().OnlyFields([]string{"step", "capabilities", "ttl_seconds", "adopt"}, "escalate")
	r := Request{
		Step:         decodeShortText(n.Get("step").Required(), MaxStepNameBytes),
		Capabilities: decodeGrants(n.Get("capabilities"), MaxCapabilities),
		TTLSeconds:   n.Get("ttl_seconds").Count(),
		Adopt:        n.Get("adopt").Count(),
	}
	if r.Step == "" {
		n.Get("step").Failf("must not be empty")
	}
	if r.adoptsBeyondNetwork() {
		n.Get("adopt").Failf(adoptIsNetworkOnly)
	}
	return r
}

func (r Request) adoptsBeyondNetwork() bool {
	return r.Adopt != 0 && slices.ContainsFunc(r.Capabilities, func(c capability.Capability) bool {
		return c.Type != capability.HTTP && c.Type != capability.TCP
	})
}

func decodeShortText(n *document.Node, maxBytes int) string {
	if len(n.Text()) > maxBytes {
		n.Failf("is longer than %d bytes", maxBytes)
	}
	return n.Text()
}
