// Package capability says what a step may do, and checks actions against it.
//
// Hosts, paths and capabilities each have one canonical form, shared by rules
// and checks. Grants match strictly and forbid matches loosely, so that where
// upstreams disagree about a request, the doubt is settled by refusing it.
package capability

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Type is the kind of action that a capability is about.
type Type string

// The types of capability.
const (
	HTTP Type = "http" // requests that the gateway reads and checks one by one
	TCP  Type = "tcp"  // opaque connections
	MCP  Type = "mcp"  // calls of a remote MCP server's tools
	FS   Type = "fs"   // a file, or a directory and all below it
	Root Type = "root" // uid 0 in the guest; it implies no file access

	ServicePort Type = "port" // guest ports that callers may reach from outside

	Browser Type = "browser" // what the sandbox's browser may do, and where
	Desktop Type = "desktop" // input to the apps of its desktop, and sight of them
	Robot   Type = "robot"   // an envelope for an arm's motion
)

// Mode is the access that an fs capability is about.
type Mode string

// The modes of an fs capability. Write includes Read.
const (
	Read  Mode = "read"
	Write Mode = "write"
)

// AnyMethod stands for every method in Capability.Methods.
const AnyMethod = "*"

// Limits on one capability.
const (
	MaxMethods     = 16
	MaxPaths       = 64
	MaxPorts       = 32
	MaxTools       = 256
	maxMethodBytes = 32
)

// Capability is a pattern of actions, to grant or to forbid.
//
// A nil list was left out and an empty one was written empty. The two differ
// in meaning, hence omitzero in place of omitempty.
type Capability struct {
	Type    Type     `json:"type"`
	Host    string   `json:"host,omitempty"`
	Methods []string `json:"methods,omitzero"`
	Paths   []string `json:"paths,omitzero"`
	Ports   Ports    `json:"ports,omitzero"`
	Tools   []string `json:"tools,omitzero"`
	Mount   string   `json:"mount,omitempty"`
	Mode    Mode     `json:"mode,omitempty"`

	// A map that is not nil names every argument that a request may carry there.
	Query map[string]Matcher `json:"query,omitzero"`
	Form  map[string]Matcher `json:"form,omitzero"`
	JSON  map[string]Matcher `json:"json,omitzero"` // by JSON pointer
	Args  map[string]Matcher `json:"args,omitzero"` // of a tool, likewise

	// These hold for one step. Nil is unlimited.
	MaxRequests *int64 `json:"max_requests,omitempty"`
	MaxBytesOut *int64 `json:"max_bytes_out,omitempty"`

	Actions      []string `json:"actions,omitzero"`
	URLs         []string `json:"urls,omitzero"`
	Subresources []string `json:"subresources,omitzero"`
	Apps         []string `json:"apps,omitzero"`
	Region       *Region  `json:"region,omitempty"`

	Arm       string  `json:"arm,omitempty"`
	Workspace []Box   `json:"workspace,omitzero"`
	KeepOut   []Box   `json:"keep_out,omitzero"`
	MaxSpeed  float64 `json:"max_speed,omitempty"` // m/s
	MaxForce  float64 `json:"max_force,omitempty"` // N
}

// FieldError says which field of a capability is wrong.
type FieldError struct {
	Field   string
	Index   int // the position in a list field, or -1 for the field as a whole
	Message string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Message }

func fieldErrorf(field, format string, args ...any) error {
	return &FieldError{Field: field, Index: -1, Message: fmt.Sprintf(format, args...)}
}

// Fields lists the fields that a capability of this type has, besides type.
// It reports false for an unknown type.
func (t Type) Fields() ([]string, bool) {
	switch t {
	case HTTP:
		return []string{"host", "methods", "paths", "ports", inQuery, inForm, inJSON, "max_requests", "max_bytes_out"}, true
	case MCP:
		return []string{"host", "tools", inArgs, "paths", "ports", "max_requests", "max_bytes_out"}, true
	case TCP:
		return []string{"host", "ports", "max_requests", "max_bytes_out"}, true
	case ServicePort:
		return []string{"ports"}, true
	case FS:
		return []string{"mount", "mode"}, true
	case Root:
		return nil, true
	case Browser:
		return []string{"actions", "urls", "subresources"}, true
	case Desktop:
		return []string{"actions", "apps", "region"}, true
	case Robot:
		return []string{"arm", "workspace", "keep_out", "max_speed", "max_force"}, true
	}
	return nil, false
}

var requiredFields = map[Type][]string{
	HTTP: {"host", "methods", "paths"}, TCP: {"host", "ports"}, MCP: {"host", "tools"}, ServicePort: {"ports"}, FS: {"mount", "mode"},
	Browser: {"actions", "urls"},
	Desktop: {"actions", "apps"},
	Robot:   {"arm", "workspace", "max_speed", "max_force"},
}

// Canonical validates a capability that grants, and returns its one spelling.
// Errors are *FieldError.
func (c Capability) Canonical() (Capability, error) {
	c, err := c.respelled()
	if err != nil {
		return Capability{}, err
	}
	for _, field := range requiredFields[c.Type] {
		if !slices.Contains(c.givenFields(), field) {
			return Capability{}, fieldErrorf(field, "is required for type %s", c.Type)
		}
	}
	if len(c.Subresources) == 0 {
		c.Subresources = nil
	}
	if c.isWeb() && slices.Equal(c.Ports, webPorts) {
		c.Ports = nil
	}
	if c.Type == MCP && slices.Equal(c.Paths, usualEndpoints) {
		c.Paths = nil
	}
	return c, nil
}

// CanonicalForbid is Canonical for an entry of forbid, where a field that is
// left out matches everything.
func (c Capability) CanonicalForbid() (Capability, error) {
	c, err := c.respelled()
	if err != nil {
		return Capability{}, err
	}
	const ambiguous = "an empty list is ambiguous in forbid: leave the field out to match everything, or remove the entry"
	switch {
	case c.Methods != nil && len(c.Methods) == 0:
		return Capability{}, fieldErrorf("methods", ambiguous)
	case c.Paths != nil && len(c.Paths) == 0:
		return Capability{}, fieldErrorf("paths", ambiguous)
	case c.Ports != nil && len(c.Ports) == 0:
		return Capability{}, fieldErrorf("ports", ambiguous)
	case c.Tools != nil && len(c.Tools) == 0:
		return Capability{}, fieldErrorf("tools", ambiguous)
	case c.MaxRequests != nil:
		return Capability{}, fieldErrorf("max_requests", "has no meaning in forbid")
	case c.MaxBytesOut != nil:
		return Capability{}, fieldErrorf("max_bytes_out", "has no meaning in forbid")
	}
	for _, field := range c.matcherFields() {
		if *field.matchers != nil && len(*field.matchers) == 0 {
			return Capability{}, fieldErrorf(field.place, ambiguous)
		}
	}
	if err := c.checkDriverForbid(ambiguous); err != nil {
		return Capability{}, err
	}
	return c, nil
}

// respelled validates the fields that are given and makes each canonical.
func (c Capability) respelled() (Capability, error) {
	fields, known := c.Type.Fields()
	if !known {
		return c, fieldErrorf("type", "%.40q is not one of http, tcp, mcp, port, fs, root, browser, desktop, robot", c.Type)
	}
	for _, field := range c.givenFields() {
		if !slices.Contains(fields, field) {
			return c, fieldErrorf(field, "is not a field of type %s", c.Type)
		}
	}
	var err error
	if c.Host != "" {
		if c.Host, err = canonicalHostPattern(c.Host); err != nil {
			return c, fieldErrorf("host", "%v", err)
		}
	}
	if c.Mount != "" {
		if c.Mount, err = canonicalMount(c.Mount); err != nil {
			return c, fieldErrorf("mount", "%v", err)
		}
	}
	if c.Mode != "" && c.Mode != Read && c.Mode != Write {
		return c, fieldErrorf("mode", "%.40q is neither read nor write", c.Mode)
	}
	if c.Methods, err = canonicalSet("methods", c.Methods, MaxMethods, AnyMethod, canonicalMethod); err != nil {
		return c, err
	}
	canonicalPath := canonicalPattern
	if c.Type == MCP {
		canonicalPath = canonicalEndpoint
	}
	if c.Paths, err = canonicalSet("paths", c.Paths, MaxPaths, anyPath, canonicalPath); err != nil {
		return c, err
	}
	if c.Tools, err = canonicalSet("tools", c.Tools, MaxTools, AnyTool, canonicalTool); err != nil {
		return c, err
	}
	if c.Args, err = asPointers(c.Args); err != nil {
		return c, err
	}
	if c.Ports, err = canonicalSet("ports", c.Ports, MaxPorts, AnyPort, canonicalPort); err != nil {
		return c, err
	}
	for _, field := range c.matcherFields() {
		if *field.matchers, err = canonicalMatchers(field.place, *field.matchers); err != nil {
			return c, err
		}
	}
	for _, field := range c.limitFields() {
		if *field.limit != nil && **field.limit < 0 {
			return c, fieldErrorf(field.name, "is negative")
		}
	}
	if c.Form != nil && c.JSON != nil {
		return c, fieldErrorf(inJSON, "cannot stand beside form, since a body is one or the other: write two capabilities")
	}
	return c.respelledDriver()
}

type matcherField struct {
	place    string
	matchers *map[string]Matcher
}

func (c *Capability) matcherFields() []matcherField {
	return []matcherField{{inQuery, &c.Query}, {inForm, &c.Form}, {inJSON, &c.JSON}, {inArgs, &c.Args}}
}

type limitField struct {
	name  string
	limit **int64
}

func (c *Capability) limitFields() []limitField {
	return []limitField{{"max_requests", &c.MaxRequests}, {"max_bytes_out", &c.MaxBytesOut}}
}

// IsLimited reports whether the capability has max_requests or max_bytes_out.
func (c Capability) IsLimited() bool { return c.MaxRequests != nil || c.MaxBytesOut != nil }

func (c Capability) givenFields() []string {
	var given []string
	add := func(field string, isGiven bool) {
		if isGiven {
			given = append(given, field)
		}
	}
	add("host", c.Host != "")
	add("methods", c.Methods != nil)
	add("paths", c.Paths != nil)
	add("ports", c.Ports != nil)
	add("tools", c.Tools != nil)
	add("mount", c.Mount != "")
	add("mode", c.Mode != "")
	add("actions", c.Actions != nil)
	add("urls", c.URLs != nil)
	add("subresources", c.Subresources != nil)
	add("apps", c.Apps != nil)
	add("region", c.Region != nil)
	add("arm", c.Arm != "")
	add("workspace", c.Workspace != nil)
	add("keep_out", c.KeepOut != nil)
	add("max_speed", c.MaxSpeed != 0)
	add("max_force", c.MaxForce != 0)
	for _, field := range c.matcherFields() {
		add(field.place, *field.matchers != nil)
	}
	for _, field := range c.limitFields() {
		add(field.name, *field.limit != nil)
	}
	return given
}

// canonicalSet returns a sorted copy without repeats, which is just the
// wildcard if that is among the items. Nil stays nil and empty stays empty.
func canonicalSet[T cmp.Ordered](field string, items []T, limit int, wildcard T, canonical func(T) (T, error)) ([]T, error) {
	if len(items) > limit {
		return nil, fieldErrorf(field, "has %d entries; the limit is %d", len(items), limit)
	}
	set := slices.Clone(items)
	for i, item := range set {
		var err error
		if set[i], err = canonical(item); err != nil {
			return nil, &FieldError{Field: field, Index: i, Message: err.Error()}
		}
	}
	if slices.Contains(set, wildcard) {
		return []T{wildcard}, nil
	}
	slices.Sort(set)
	return slices.Compact(set), nil
}

func canonicalMethod(raw string) (string, error) {
	if raw == AnyMethod {
		return raw, nil
	}
	if !isWord(raw, maxMethodBytes) || isKeyword(raw) {
		return "", fmt.Errorf("%.40q is not an HTTP method: write one such as GET, or * for any", raw)
	}
	return strings.ToUpper(raw), nil
}

// isWord reports whether s is 1 to limit ASCII letters, digits, - and _.
func isWord(s string, limit int) bool {
	return s != "" && len(s) <= limit && onlyAlphanumericOr(s, "-_")
}

func onlyAlphanumericOr(s, others string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(others, r) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// isWeb reports whether the capability is for requests that the gateway reads.
func (c Capability) isWeb() bool { return c.Type == HTTP || c.Type == MCP }

// grantsNothing reports whether a list that the capability needs is empty.
func (c Capability) grantsNothing() bool {
	switch c.Type {
	case HTTP:
		return len(c.Methods) == 0 || len(c.Paths) == 0 || len(c.grantedPorts()) == 0
	case MCP:
		return len(c.Tools) == 0 || len(c.endpoints()) == 0 || len(c.grantedPorts()) == 0
	case TCP, ServicePort:
		return len(c.Ports) == 0
	case Browser, Desktop:
		return (len(c.Actions) == 0 || len(*c.targets()) == 0) && len(c.Subresources) == 0
	case Robot:
		return len(c.Workspace) == 0
	default:
		return false
	}
}

// grantsMethod takes a method, or AnyMethod to ask about all of them.
func (c Capability) grantsMethod(method string) bool {
	return slices.Contains(c.Methods, method) || slices.Contains(c.Methods, AnyMethod)
}
