package store

import (
	"encoding/json"

	"github.com/writ-sandbox/writ/internal/authority/egress"
)

// Settings are what a caller may choose about a sandbox, none of which widens its run's policy.
type Settings struct {
	Metadata map[string]string `json:"metadata,omitempty"`
	// Hidden is a sealed catalog.Hidden.
	Hidden  []byte  `json:"hidden,omitempty"`
	Volumes []Mount `json:"volumes,omitempty"`

	// Egress cuts where it may connect. Revision rises with each change of that, or of the hidden headers.
	Egress   egress.Filter `json:"egress,omitzero"`
	Revision int64         `json:"revision,omitempty"`
	Ingress  Ingress       `json:"ingress,omitzero"`

	// PauseOnTimeout stands in place of its end. FilesOnTimeout and FilesOnly make that pause, and the present one, forget its memory.
	PauseOnTimeout bool `json:"pause_on_timeout,omitempty"`
	FilesOnTimeout bool `json:"files_on_timeout,omitempty"`
	FilesOnly      bool `json:"files_only,omitempty"`

	// Root is no choice of the caller's, but its template's.
	Root Root `json:"root,omitzero"`
	// Trusts names the gateway's root that its guest was given. If it is empty, that is the first.
	Trusts string `json:"trusts,omitempty"`
	// E2B is set if it was made at that door, and is that door's to read.
	E2B json.RawMessage `json:"e2b,omitempty"`
}

// Mount places a volume in a sandbox.
type Mount struct {
	Volume string `json:"volume"`
	Name   string `json:"name"`
	Path   string `json:"path"`
}

// Ingress says how all of a sandbox's ports are served.
type Ingress struct {
	Public bool `json:"public,omitempty"`
	// Host replaces that of requests, with ${PORT} for the port.
	Host string `json:"host,omitempty"`
	// TLSPorts are spoken to over TLS.
	TLSPorts []int `json:"tls_ports,omitempty"`
}
