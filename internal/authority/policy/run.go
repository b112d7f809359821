package policy

import (
	"encoding/json"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

const (
	maxPolicyNameBytes    = 200
	maxMetadataEntries    = 64
	maxMetadataValueBytes = 4096
)

// RunRequest starts a run under a named policy, which it may only narrow.
type RunRequest struct {
	Policy   string                   `json:"policy,omitempty"`
	Scope    *[]capability.Capability `json:"scope,omitempty"` // nil keeps the policy's; empty allows nothing
	Budget   *Budget                  `json:"budget,omitempty"`
	Metadata map[string]string        `json:"metadata,omitempty"`
}

// MarshalJSON keeps an empty Scope from becoming null, which would lift it.
func (r RunRequest) MarshalJSON() ([]byte, error) {
	type plain RunRequest
	if r.Scope != nil && *r.Scope == nil {
		r.Scope = &[]capability.Capability{}
	}
	return json.Marshal(plain(r))
}

// ParseRunRequest reads a run request in YAML or JSON. Every field is optional,
// so an empty document is valid.
func ParseRunRequest(text []byte) (RunRequest, error) {
	return document.Read(text, MaxRequestBytes, decodeRunRequest)
}

func decodeRunRequest(n *document.Node) RunRequest {
	n.OnlyFields([]string{"policy", "scope", "budget", "metadata"})
	r := RunRequest{Policy: decodeShortText(n.Get("policy"), maxPolicyNameBytes)}
	if scope := n.Get("scope"); scope.Given() {
		r.Scope = new(append([]capability.Capability{}, decodeGrants(scope, MaxRules)...))
	}
	if budget := n.Get("budget"); budget.Given() {
		r.Budget = new(decodeBudget(budget, decodeRunSum))
	}
	for _, entry := range n.Get("metadata").Entries(maxMetadataEntries) {
		if r.Metadata == nil {
			r.Metadata = map[string]string{}
		}
		r.Metadata[entry.Key()] = decodeShortText(entry.Required(), maxMetadataValueBytes)
	}
	return r
}
