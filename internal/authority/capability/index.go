package capability

import (
	"cmp"
	"slices"
	"strings"
)

// Index is a list of canonical capabilities, prepared so that a question costs
// in proportion to the entries near it. It is safe for concurrent use.
type Index struct {
	hosts    map[string]*hostEntries // by host pattern
	mounts   tree[*entry]
	services []*entry
	roots    []*entry
	drivers  []*entry
	browsers *browserIndex // nil if there is no driver
	limited  bool          // whether any entry is
	hasMCP   bool
}

// An entry is a capability with its matchers parsed.
type entry struct {
	Capability
	position          int
	query, body, args *constraints
}

// A route is one reading of one path pattern of an entry.
type route struct {
	*entry
	reading
}

type hostEntries struct {
	all, tcp, mcp []*entry
	strict        [len(strictReadings{})]tree[route]
	loose         tree[route] // tcp entries too, as matching every path
}

func newEntry(c Capability, position int) *entry {
	body := cmp.Or(prepareMatchers(inJSON, c.JSON), prepareMatchers(inForm, c.Form))
	return &entry{c, position, prepareMatchers(inQuery, c.Query), body, prepareMatchers(inJSON, c.Args)}
}

// queryOn returns what a grant asks of the query, on one of its paths.
func (e *entry) queryOn(path reading) *constraints {
	if e.query == nil && (e.body != nil || !path.isOpen()) {
		return noQuery
	}
	return e.query
}

// NewIndex prepares entries that grant, or entries of forbid.
func NewIndex(entries []Capability) *Index {
	x := &Index{hosts: map[string]*hostEntries{}}
	for i, c := range entries {
		x.add(c, i)
	}
	if x.drivers != nil {
		x.browsers = indexBrowsers(x.drivers)
	}
	return x
}

func (x *Index) add(c Capability, position int) {
	e := newEntry(c, position)
	x.limited = x.limited || c.IsLimited()
	x.hasMCP = x.hasMCP || c.Type == MCP
	switch c.Type {
	case HTTP, TCP, MCP:
		host := cmp.Or(c.Host, anyHost)
		if x.hosts[host] == nil {
			x.hosts[host] = &hostEntries{}
		}
		x.hosts[host].add(e)
	case ServicePort:
		x.services = append(x.services, e)
	case FS:
		x.mounts.add(mountSegments(c.Mount), e)
	case Root:
		x.roots = append(x.roots, e)
	case Browser, Desktop, Robot:
		x.drivers = append(x.drivers, e)
	}
}

func (h *hostEntries) add(e *entry) {
	h.all = append(h.all, e)
	for _, pattern := range e.loosePatterns() {
		h.loose.add(pattern, route{e, reading{segments: pattern}})
	}
	if e.Type == TCP {
		h.tcp = append(h.tcp, e)
		return
	}
	if e.Type == MCP {
		h.mcp = append(h.mcp, e)
		return
	}
	for _, text := range e.Paths {
		if readings, err := parsePattern(text); err == nil {
			for which, pattern := range readings {
				h.strict[which].add(pattern.segments, route{e, pattern})
			}
		}
	}
}

func mountSegments(mount string) []string {
	return strings.FieldsFunc(mount, func(r rune) bool { return r == '/' })
}

// containing returns the entries whose host patterns contain a host, or a pattern.
func (x *Index) containing(host string) []*hostEntries {
	var found []*hostEntries
	add := func(pattern string) {
		if h := x.hosts[pattern]; h != nil && !slices.Contains(found, h) {
			found = append(found, h)
		}
	}
	add(host)
	for i := range len(host) {
		if host[i] == '.' {
			add("*" + host[i:])
		}
	}
	add(anyHost)
	return found
}

// strictRoutes returns the routes that could grant the segments, in one reading.
func (x *Index) strictRoutes(host string, which int, segments []string) []route {
	var routes []route
	for _, h := range x.containing(host) {
		routes = h.strict[which].along(routes, segments)
	}
	return routes
}

// looseRoutes returns the routes that could restrict the segments.
func (x *Index) looseRoutes(host string, segments []string) []route {
	var routes []route
	for _, h := range x.containing(host) {
		routes = h.loose.along(routes, segments)
	}
	return routes
}

// grantingTCP takes a port, or AnyPort to ask about all of them.
func (x *Index) grantingTCP(host string, port int) []*entry {
	var found []*entry
	for _, h := range x.containing(host) {
		for _, e := range h.tcp {
			if e.grantsPort(TCP, host, port) {
				found = append(found, e)
			}
		}
	}
	return found
}

// grantingService takes a port, or AnyPort to ask about all of them.
func (x *Index) grantingService(port int) []*entry {
	return slices.DeleteFunc(slices.Clone(x.services), func(e *entry) bool { return !e.Ports.include(port) })
}

// inOrder sorts entries as they were listed, and drops repeats.
func inOrder(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return a.position - b.position })
	return slices.Compact(entries)
}
