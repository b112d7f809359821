package capability

import (
	"cmp"
	"slices"
)

// The methods here read a capability as an entry of forbid, where a field that
// is left out matches everything.

// forbidsHost reports whether the entry is about network traffic to all of host.
func (c Capability) forbidsHost(host string) bool {
	return (c.Type == HTTP || c.Type == TCP) && MatchHost(cmp.Or(c.Host, anyHost), host)
}

func (c Capability) forbidsPort(port int) bool {
	return len(c.Ports) == 0 || c.Ports.include(port)
}

// forbidsOpaquePort reports whether the entry refuses tcp to a port. An http
// entry does, since the connection could carry what it forbids.
func (c Capability) forbidsOpaquePort(port int) bool {
	if c.Type == HTTP && len(c.Ports) == 0 {
		return webPorts.include(port)
	}
	return c.forbidsPort(port)
}

// forbidsMethod counts HEAD as GET, because servers run one handler for both.
func (c Capability) forbidsMethod(method string) bool {
	return len(c.Methods) == 0 || c.grantsMethod(method) || method == "HEAD" && c.grantsMethod("GET")
}

// forbiddenPatterns returns every loose reading of the entry's paths. One that
// does not parse matches everything.
func (c Capability) forbiddenPatterns() [][]string {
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

func (c Capability) forbidsAnyReading(readings [][]string) bool {
	return slices.ContainsFunc(c.forbiddenPatterns(), func(pattern []string) bool {
		return slices.ContainsFunc(readings, func(segments []string) bool { return matchSegments(pattern, segments) })
	})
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
	work := newMeter()
	var forbidden []Capability
	for _, c := range wanted {
		if !c.grantsNothing() && c.whollyInside(forbid, work) {
			forbidden = append(forbidden, c)
		}
		if err := work.err(); err != nil {
			return nil, err
		}
	}
	return forbidden, nil
}

// whollyInside reads c as a grant. It reports false once the meter runs out.
func (c Capability) whollyInside(forbid []Capability, work *meter) bool {
	onHost := slices.DeleteFunc(slices.Clone(forbid), func(entry Capability) bool { return !entry.forbidsHost(c.Host) })
	switch c.Type {
	case HTTP:
		return all(c.Paths, func(path string) bool {
			entries := entriesForbidding(path, onHost, work)
			return all(c.Methods, func(method string) bool {
				return all(c.grantedPorts(), func(port int) bool {
					return work.spend(len(entries)) && slices.ContainsFunc(entries, func(entry Capability) bool {
						return entry.forbidsMethod(method) && entry.forbidsPort(port)
					})
				})
			})
		})
	case TCP:
		return all(c.Ports, func(port int) bool {
			return slices.ContainsFunc(onHost, func(entry Capability) bool { return entry.forbidsOpaquePort(port) })
		})
	case FS:
		return accessLeftBy(forbid, c.Mount) < c.Mode.access()
	case Root:
		return namesRoot(forbid)
	}
	return false
}

// entriesForbidding returns the entries that match all that a path pattern does.
func entriesForbidding(path string, forbid []Capability, work *meter) []Capability {
	pattern, err := parsePattern(path)
	if err != nil || len(forbid) == 0 {
		return nil
	}
	readings := looseReadings(pattern[wholeReading].segments)
	return slices.DeleteFunc(slices.Clone(forbid), func(entry Capability) bool {
		for _, text := range entry.Paths {
			work.spend(byteCost * len(text))
		}
		return work.err() != nil || !slices.ContainsFunc(entry.forbiddenPatterns(), func(outer []string) bool {
			return slices.ContainsFunc(readings, func(inner []string) bool { return containsSegments(outer, inner, work) })
		})
	})
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
