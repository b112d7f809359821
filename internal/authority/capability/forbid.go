package capability

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// The methods here read a capability as an entry of forbid, where a field that
// is left out matches everything.

func (c Capability) forbidsPort(port int) bool {
	return len(c.Ports) == 0 || c.Ports.include(port)
}

// forbidsOpaquePort reports whether the entry refuses tcp to a port. An http
// entry does, since the connection could carry what it forbids.
func (c Capability) forbidsOpaquePort(port int) bool {
	if c.isWeb() && len(c.Ports) == 0 {
		return webPorts.include(port)
	}
	return c.forbidsPort(port)
}

// forbidsMethod counts HEAD as GET, because servers run one handler for both.
func (c Capability) forbidsMethod(method string) bool {
	return len(c.Methods) == 0 || c.grantsMethod(method) || method == "HEAD" && c.grantsMethod("GET")
}

// loosePatterns returns every loose reading of the entry's paths. One that
// does not parse matches everything.
func (c Capability) loosePatterns() [][]string {
	everything := [][]string{{anySegments}}
	if len(c.Paths) == 0 {
		return everything
	}
	var patterns [][]string
	for _, text := range c.Paths {
		pattern, err := parsePattern(text)
		if err != nil {
			return everything
		}
		patterns = append(patterns, looseReadings(pattern[wholeReading].segments)...)
	}
	return patterns
}

// restricting returns the entries whose patterns match the request, whatever its arguments.
func (x *Index) restricting(r *parsedRequest) []*entry {
	if len(x.hosts) == 0 {
		return nil
	}
	var found []*entry
	for _, segments := range r.loose() {
		for _, route := range x.looseRoutes(r.Host, segments) {
			if route.forbidsPort(r.Port) && route.forbidsMethod(r.Method) && matchSegments(route.segments, segments) {
				found = append(found, route.entry)
			}
		}
	}
	return inOrder(found)
}

// restrictingOpaque returns an entry that an opaque connection could get around, or nil.
func (x *Index) restrictingOpaque(host string, port int) *entry {
	return x.firstAt(host, func(e *entry) bool { return e.forbidsOpaquePort(port) })
}

// forbiddingService takes a port, or AnyPort to ask about all of them. It returns an entry, or nil.
func (x *Index) forbiddingService(port int) *entry {
	if i := slices.IndexFunc(x.services, func(e *entry) bool { return e.forbidsPort(port) }); i >= 0 {
		return x.services[i]
	}
	return nil
}

func (x *Index) firstAt(host string, chosen func(*entry) bool) *entry {
	for _, h := range x.containing(host) {
		if i := slices.IndexFunc(h.all, chosen); i >= 0 {
			return h.all[i]
		}
	}
	return nil
}

// forbids reports whether each named argument is there and matches, or could
// for all we can tell. It then also returns what could not be read.
func (s *constraints) forbids(r *parsedRequest) (matches bool, unread error) {
	matches = s == nil || all(s.list, func(c constraint) bool {
		value, presence, err := r.find(s.place, c.name)
		unread = cmp.Or(unread, err)
		return presence == arguments.Doubtful || presence == arguments.Present && c.mayAccept(value)
	})
	return matches, unread
}

// mayAccept allows for servers that ignore case, trim, convert between types, and round numbers to a float64.
func (c constraint) mayAccept(v *arguments.Value) bool {
	if c.Any || v.Kind == arguments.Container {
		return true
	}
	text := arguments.FoldCase(strings.TrimSpace(v.Text))
	number, isNumber := arguments.ParseNumber(text)
	if c.isRange() {
		return !isNumber || (c.min == nil || rounded(c.min) <= rounded(number)) && (c.max == nil || rounded(number) <= rounded(c.max))
	}
	return slices.ContainsFunc(c.values, func(listed *arguments.Value) bool {
		switch exact, listsNumber := arguments.ParseNumber(listed.Text); {
		case listsNumber && isNumber:
			return rounded(exact) == rounded(number)
		case listed.Kind == arguments.Number:
			return true
		case listed.Kind == arguments.Literal && listed.Text != "null" && text != "true" && text != "false":
			return true // 1, "yes" and "on" are all true somewhere.
		}
		return arguments.FoldCase(strings.TrimSpace(listed.Text)) == text
	})
}

func rounded(number *big.Rat) float64 {
	nearest, _ := number.Float64()
	return nearest
}

// forbidsAll reports whether every request that a grant's matchers admit is one that s forbids.
func (s *constraints) forbidsAll(granted *constraints, work *meter) bool {
	return s == nil || granted != nil && granted.place == s.place && all(s.list, func(c constraint) bool { return granted.requires(c, work) })
}

// accessLeft returns the most access to path that the entry leaves.
func (c Capability) accessLeft(path string) Access {
	switch {
	case c.Type != FS || !isUnder(path, cmp.Or(c.Mount, "/")):
		return AccessWrite
	case c.Mode == Write:
		return AccessRead
	default:
		return AccessNone
	}
}

// WhollyForbidden returns those of wanted that forbid refuses every part of.
// Asking to write where writing is forbidden counts, though reading would be
// left. The only error is ErrTooComplex.
func WhollyForbidden(wanted, forbid []Capability) ([]Capability, error) {
	return NewIndex(forbid).WhollyForbidden(wanted)
}

// WhollyForbidden is the function of that name, on an index of forbid.
func (x *Index) WhollyForbidden(wanted []Capability) ([]Capability, error) {
	work := newMeter()
	var forbidden []Capability
	for _, c := range wanted {
		if !c.grantsNothing() && x.forbidsAll(c, work) {
			forbidden = append(forbidden, c)
		}
		if err := work.err(); err != nil {
			return nil, err
		}
	}
	return forbidden, nil
}

// forbidsAll reads c as a grant. It reports false once the meter runs out.
func (x *Index) forbidsAll(c Capability, work *meter) bool {
	switch c.Type {
	case HTTP:
		granted := newEntry(c, 0)
		return all(c.Paths, func(path string) bool {
			entries := x.forbiddingPath(granted, path, work)
			return all(c.Methods, func(method string) bool {
				return all(c.grantedPorts(), func(port int) bool {
					return work.spend(len(entries)) && slices.ContainsFunc(entries, func(e *entry) bool {
						return e.Type != MCP && e.forbidsMethod(method) && e.forbidsPort(port)
					})
				})
			})
		})
	case MCP:
		return x.forbidsAllTools(c, work)
	case TCP:
		return all(c.Ports, func(port int) bool { return x.restrictingOpaque(c.Host, port) != nil })
	case ServicePort:
		return all(c.Ports, func(port int) bool { return x.forbiddingService(port) != nil })
	case FS:
		return slices.ContainsFunc(x.mounts.along(nil, mountSegments(c.Mount)), func(e *entry) bool { return e.accessLeft(c.Mount) < c.Mode.access() })
	case Root:
		return len(x.roots) > 0
	case Browser:
		return x.forbidsAllBrowsing(c, work)
	case Desktop, Robot:
		return x.forbidsAllOfDriver(c, work)
	}
	return false
}

// forbiddingPath returns the entries that match all that one path pattern of a grant does.
func (x *Index) forbiddingPath(granted *entry, path string, work *meter) []*entry {
	pattern, err := parsePattern(path)
	if err != nil || len(x.hosts) == 0 || !work.spend(byteCost*len(path)) {
		return nil
	}
	var found []*entry
	for _, inner := range looseReadings(pattern[wholeReading].segments) {
		for _, outer := range x.looseRoutes(granted.Host, inner) {
			if work.spend(stateCost) && containsSegments(outer.segments, inner, work) &&
				outer.query.forbidsAll(granted.query, work) && outer.body.forbidsAll(granted.body, work) {
				found = append(found, outer.entry)
			}
		}
	}
	return found
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
