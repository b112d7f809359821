package policy

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Builtin returns the policy "default" (all files, root and service ports; no egress) or
// "open" (the same, and the public internet).
func Builtin(name string) (Policy, bool) {
	anyPort := capability.Ports{capability.AnyPort}
	held := []Entry{
		{Capability: capability.Capability{Type: capability.FS, Mount: "/", Mode: capability.Write}},
		{Capability: capability.Capability{Type: capability.Root}},
		{Capability: capability.Capability{Type: capability.ServicePort, Ports: anyPort}},
	}
	switch name {
	case "default":
	case "open":
		held = append(held,
			Entry{Capability: capability.Capability{
				Type: capability.HTTP, Host: "*", Ports: anyPort,
				Methods: []string{capability.AnyMethod}, Paths: []string{"/**"},
			}},
			Entry{Capability: capability.Capability{Type: capability.TCP, Host: "*", Ports: anyPort}},
		)
	default:
		return Policy{}, false
	}
	return Policy{Version: currentVersion, Scope: held, Standing: slices.Clone(held), Budget: Budget{}.withDefaults()}, true
}
