package egress

import "github.com/writ-sandbox/writ/internal/authority/capability"

// Headers are what to set on a sandbox's requests, by canonical host pattern and then by name. They open no host.
type Headers map[string]map[string]string

// For returns the headers of the closest pattern alone: the host itself, or else the longest wildcard.
func (h Headers) For(host string) map[string]string {
	if exact, found := h[host]; found {
		return exact
	}
	closest := ""
	for pattern := range h {
		if len(pattern) > len(closest) && capability.MatchHost(pattern, host) {
			closest = pattern
		}
	}
	return h[closest]
}
