package catalog

import "encoding/json"

// Hidden is what a caller gives a sandbox that may well hold a secret, and so is stored sealed.
type Hidden struct {
	// Env is for all of its commands.
	Env map[string]string `json:"env,omitempty"`
	// Headers are set on its requests over TLS, by host or *.suffix.
	Headers map[string]map[string]string `json:"headers,omitempty"`
}

func settingsPlace(tenant string) string { return "settings " + tenant }

// Hide seals it for one tenant.
func (c Catalog) Hide(tenant string, hidden Hidden) ([]byte, error) {
	encoded, err := json.Marshal(hidden)
	return c.Master.Seal(settingsPlace(tenant), encoded), err
}

// Unhide reads what Hide wrote, or nothing.
func (c Catalog) Unhide(tenant string, sealed []byte) (hidden Hidden, err error) {
	if sealed == nil {
		return hidden, nil
	}
	encoded, err := c.Master.Unseal(settingsPlace(tenant), sealed)
	if err == nil {
		err = json.Unmarshal(encoded, &hidden)
	}
	return hidden, err
}
