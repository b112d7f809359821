package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// What later versions will enforce, and this one must therefore refuse.
var (
	plannedTypes  = []capability.Type{"port", "mcp", "browser", "desktop", "robot"}
	plannedFields = []string{"labels", "when", "query", "json", "form", "max_requests", "max_bytes_out"}
)

type canonicalizer func(capability.Capability) (capability.Capability, error)

func decodeGrants(n *document.Node, limit int) []capability.Capability {
	return decodeCapabilities(n, limit, capability.Capability.Canonical)
}

func decodeCapabilities(n *document.Node, limit int, canonical canonicalizer) []capability.Capability {
	var list []capability.Capability
	for _, item := range n.Items(limit) {
		c, err := canonical(decodeCapability(item.Required()))
		if err != nil {
			blame(item, err)
		}
		list = append(list, c)
	}
	return list
}

func decodeCapability(n *document.Node) capability.Capability {
	if preset := n.Get("preset"); preset.Given() {
		preset.Unsupported()
	}
	kind := capability.Type(strings.ToLower(n.Get("type").Required().Text()))
	if slices.Contains(plannedTypes, kind) {
		n.Get("type").Failf("%s is not supported in this version of Writ", kind)
	}
	fields, known := kind.Fields()
	if !known {
		return capability.Capability{Type: kind}
	}
	n.OnlyFields(append([]string{"type"}, fields...), plannedFields...)
	return capability.Capability{
		Type:    kind,
		Host:    n.Get("host").Name(),
		Methods: decodeList(n.Get("methods"), capability.MaxMethods, (*document.Node).Text),
		Paths:   decodeList(n.Get("paths"), capability.MaxPaths, (*document.Node).Text),
		Ports:   decodeList(n.Get("ports"), capability.MaxPorts, decodePort),
		Mount:   n.Get("mount").Name(),
		Mode:    capability.Mode(strings.ToLower(n.Get("mode").Name())),
	}
}

// decodeList keeps a list that was left out (nil) apart from an empty one.
func decodeList[T any](n *document.Node, limit int, decode func(*document.Node) T) []T {
	if !n.Given() {
		return nil
	}
	list := []T{}
	for _, item := range n.Items(limit) {
		list = append(list, decode(item.Required()))
	}
	return list
}

func decodePort(n *document.Node) int {
	// Some JSON writers give every number a decimal point.
	port, err := capability.ParsePort(strings.TrimSuffix(n.Text(), ".0"))
	if err != nil {
		n.Failf("%v", err)
	}
	return port
}

// blame records a capability's fault at the very value that has it.
func blame(n *document.Node, err error) {
	var fault *capability.FieldError
	if !errors.As(err, &fault) {
		n.Failf("%v", err)
		return
	}
	n = n.Get(fault.Field)
	if fault.Index >= 0 {
		n = n.Items(capability.MaxPaths)[fault.Index]
	}
	n.Failf("%s", fault.Message)
}
