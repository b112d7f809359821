package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

type canonicalizer func(capability.Capability) (capability.Capability, error)

func decodeGrants(n *document.Node, limit int) []capability.Capability {
	return decodeCapabilities(n, limit, capability.Capability.Canonical)
}

func decodeCapabilities(n *document.Node, limit int, canonical canonicalizer) []capability.Capability {
	return decodeExpanding(n, limit, func(item *document.Node) []capability.Capability { return decodeItem(item, canonical) })
}

// decodeExpanding holds a list to its limit with its presets expanded, which is how it is stored.
func decodeExpanding[T any](n *document.Node, limit int, decode func(*document.Node) []T) []T {
	var list []T
	for _, item := range n.Items(limit) {
		list = append(list, decode(item.Required())...)
	}
	if len(list) > limit {
		n.Failf("has %d entries once its presets are expanded; the limit is %d", len(list), limit)
	}
	return list
}

// decodeItem reads a capability or a preset, leaving otherFields to the caller.
func decodeItem(n *document.Node, canonical canonicalizer, otherFields ...string) []capability.Capability {
	var list []capability.Capability
	if n.Get("preset").Given() {
		list = decodePreset(n, otherFields)
	} else {
		list = append(list, decodeCapability(n, otherFields))
	}
	for i := range list {
		var err error
		if list[i], err = canonical(list[i]); err != nil {
			blame(n, err)
		}
	}
	return list
}

func decodeCapability(n *document.Node, otherFields []string) capability.Capability {
	n.Get("type").Required()
	kind := decodeType(n)
	fields, known := kind.Fields()
	if !known {
		return capability.Capability{Type: kind}
	}
	n.OnlyFields(slices.Concat([]string{"type"}, fields, otherFields))
	return withDriverFields(capability.Capability{
		Type:    kind,
		Host:    n.Get("host").Name(),
		Methods: decodeList(n.Get("methods"), capability.MaxMethods, (*document.Node).Text),
		Paths:   decodeList(n.Get("paths"), capability.MaxPaths, (*document.Node).Text),
		Ports:   decodeList(n.Get("ports"), capability.MaxPorts, decodePort),
		Tools:   decodeList(n.Get("tools"), capability.MaxTools, (*document.Node).Text),
		Mount:   n.Get("mount").Name(),
		Mode:    capability.Mode(strings.ToLower(n.Get("mode").Name())),

		Query:       decodeMatchers(n.Get("query"), textValue),
		Form:        decodeMatchers(n.Get("form"), textValue),
		JSON:        decodeMatchers(n.Get("json"), jsonValue),
		Args:        decodeMatchers(n.Get("args"), jsonValue),
		MaxRequests: decodeLimit(n.Get("max_requests"), decodeWhole),
		MaxBytesOut: decodeLimit(n.Get("max_bytes_out"), decodeBytes),
	}, n)
}

func decodeType(n *document.Node) capability.Type {
	return capability.Type(strings.ToLower(n.Get("type").Text()))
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
	if fault.Index >= 0 && !n.IsMapping() {
		if items := n.Items(max(capability.MaxPaths, capability.MaxTools)); fault.Index < len(items) {
			n = items[fault.Index]
		}
	}
	n.Failf("%s", fault.Message)
}
