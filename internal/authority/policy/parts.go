package policy

import (
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// DecodeCapabilities reads a step's capabilities that are part of another kind of document.
func DecodeCapabilities(n *document.Node) []capability.Capability {
	return decodeGrants(n, MaxCapabilities)
}

// DecodeUpstreams is the same for the upstreams of a policy that has no standing.
func DecodeUpstreams(n *document.Node) map[string]Upstream {
	return decodeUpstreams(n, capability.Authority{})
}

// DecodeDuration is the same for a duration of up to a day, which is 0 if it is left out.
func DecodeDuration(n *document.Node) time.Duration { return time.Duration(decodeDuration(n)) }
