package capability

import (
	"slices"
	"strings"
)

// Overlaps reports whether some action could be allowed by both. It errs only
// towards true: paths match as loosely as in forbid, and matchers are ignored.
// The order matters only for a browser that may submit: as a grant it also reads, and as an entry it is not about reading.
func Overlaps(grant, entry Capability) bool {
	return len(NewIndex([]Capability{entry}).Overlapping([]Capability{grant})) > 0
}

// ArgumentsExclude reports whether both constrain some argument, and no value of it satisfies both.
func ArgumentsExclude(a, b Capability) bool {
	excludes := func(ours, theirs map[string]Matcher) bool {
		for name, matcher := range ours {
			if other, found := theirs[name]; found && matcher.prepare().excludes(other.prepare()) {
				return true
			}
		}
		return false
	}
	return excludes(a.Query, b.Query) || excludes(a.Form, b.Form) || excludes(a.JSON, b.JSON) || excludes(a.Args, b.Args)
}

// Overlapping returns, in order, the positions of the entries that overlap any of wanted.
func (x *Index) Overlapping(wanted []Capability) []int {
	var positions []int
	found := map[*entry]bool{}
	for _, c := range wanted {
		var entries []*entry
		switch c.Type {
		case HTTP, TCP, MCP, Browser:
			for _, request := range c.Requests() {
				x.markOverlappingTraffic(request, found)
			}
			if x.browsers != nil {
				positions = append(positions, x.browsers.overlapping(c)...)
			}
		case Desktop, Robot:
			entries = x.overlappingDrivers(c)
		case ServicePort:
			entries = slices.DeleteFunc(slices.Clone(x.services), func(e *entry) bool { return e.grantsNothing() || !c.sharesPort(e.Capability) })
		case FS:
			entries = x.mounts.around(nil, append(mountSegments(c.Mount), anySegments))
		case Root:
			entries = x.roots
		}
		for _, e := range entries {
			found[e] = true
		}
	}
	for e := range found {
		positions = append(positions, e.position)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

func (x *Index) markOverlappingTraffic(c Capability, found map[*entry]bool) {
	if c.grantsNothing() {
		return
	}
	hosts := x.containing(c.Host)
	if strings.HasPrefix(c.Host, anyHost) {
		for host, h := range x.hosts {
			if host != c.Host && MatchHost(c.Host, host) {
				hosts = append(hosts, h)
			}
		}
	}
	for _, pattern := range c.loosePatterns() {
		for _, h := range hosts {
			for _, r := range h.loose.around(nil, pattern) {
				if !found[r.entry] && !r.grantsNothing() && c.sharesPort(r.Capability) && c.sharesMethod(r.Capability) && shareSegments(pattern, r.segments) {
					found[r.entry] = true
				}
			}
		}
	}
}

func (c Capability) sharesPort(other Capability) bool {
	return c.grantedPorts().include(AnyPort) || slices.ContainsFunc(c.grantedPorts(), other.grantedPorts().include)
}

func (c Capability) sharesMethod(other Capability) bool {
	if c.Type == MCP && other.Type == MCP {
		return slices.ContainsFunc(c.Tools, other.forbidsTool) || slices.ContainsFunc(other.Tools, c.forbidsTool)
	}
	return c.Type == TCP || other.Type == TCP || slices.ContainsFunc(c.Methods, other.forbidsMethod) || slices.ContainsFunc(other.Methods, c.forbidsMethod)
}

// shareSegments reports whether some path matches both patterns.
func shareSegments(a, b []string) bool {
	at := startOf(a)
	for _, segment := range b {
		switch {
		case at == 0:
			return false
		case segment == anySegments:
			// It can supply whatever a asks for, up to any later place.
			at = -(at & -at) & (1<<(len(a)+1) - 1)
		case segment == oneSegment:
			var next positions
			for _, literal := range a {
				next |= at.advance(a, literal)
			}
			at = next
		default:
			at = at.advance(a, segment)
		}
	}
	return at.has(len(a))
}
