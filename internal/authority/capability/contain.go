package capability

import (
	"slices"
	"strings"
)

// Uncovered returns the parts of wanted that lie outside any one of the scopes.
// A part is one method, path pattern and port, so several entries of a scope can
// cover a capability together. All capabilities must be canonical. The only
// error is ErrTooComplex.
func Uncovered(wanted []Capability, scopes ...[]Capability) ([]Capability, error) {
	compare := comparison{work: newMeter(), patterns: map[string]*strictReadings{}}
	var beyond []Capability
	for _, c := range wanted {
		if !c.grantsNothing() {
			beyond = append(beyond, compare.uncovered(c, scopes)...)
		}
		if err := compare.work.err(); err != nil {
			return nil, err
		}
	}
	return beyond, nil
}

type comparison struct {
	work     *meter
	patterns map[string]*strictReadings // nil for one that does not parse
}

func (m comparison) uncovered(c Capability, scopes [][]Capability) []Capability {
	if c.Type == HTTP {
		return m.uncoveredHTTP(c, scopes)
	}
	outside := func(covers func(scope []Capability) bool) bool {
		return slices.ContainsFunc(scopes, func(scope []Capability) bool { return !m.work.spend(len(scope)) || !covers(scope) })
	}
	isBeyond := true
	switch c.Type {
	case TCP:
		c.Ports = slices.DeleteFunc(slices.Clone(c.Ports), func(port int) bool {
			return !outside(func(scope []Capability) bool {
				return slices.ContainsFunc(scope, func(entry Capability) bool { return entry.grantsPort(TCP, c.Host, port) })
			})
		})
		isBeyond = len(c.Ports) > 0
	case FS:
		isBeyond = outside(func(scope []Capability) bool { return accessGivenBy(scope, c.Mount) >= c.Mode.access() })
	case Root:
		isBeyond = outside(namesRoot)
	}
	if isBeyond {
		return []Capability{c}
	}
	return nil
}

func (m comparison) uncoveredHTTP(c Capability, scopes [][]Capability) []Capability {
	// A part is covered if it is in one entry of each list of its path: there is
	// a list for each scope and reading.
	lists := make([][][]Capability, len(c.Paths))
	for i, path := range c.Paths {
		for _, scope := range scopes {
			whole, split := m.entriesCovering(c.Host, path, scope)
			lists[i] = append(lists[i], whole, split)
		}
	}
	var beyond []Capability
	for _, port := range c.grantedPorts() {
		var onPort []Capability
		for _, method := range c.Methods {
			grants := func(entry Capability) bool { return entry.grantsMethod(method) && entry.grantedPorts().include(port) }
			lacks := func(entries []Capability) bool {
				return !m.work.spend(1+len(entries)) || !slices.ContainsFunc(entries, grants)
			}
			part := Capability{Type: HTTP, Host: c.Host, Methods: []string{method}, Ports: Ports{port}}
			for i, path := range c.Paths {
				if slices.ContainsFunc(lists[i], lacks) {
					part.Paths = append(part.Paths, path)
				}
			}
			if len(part.Paths) > 0 {
				onPort = addMergingMethods(onPort, part)
			}
		}
		for _, part := range onPort {
			beyond = addMergingPorts(beyond, part)
		}
	}
	for i := range beyond {
		if slices.Equal(beyond[i].Ports, webPorts) {
			beyond[i].Ports = nil
		}
	}
	return beyond
}

func addMergingMethods(parts []Capability, part Capability) []Capability {
	i := slices.IndexFunc(parts, func(other Capability) bool { return slices.Equal(other.Paths, part.Paths) })
	if i < 0 {
		return append(parts, part)
	}
	parts[i].Methods = append(parts[i].Methods, part.Methods...)
	return parts
}

func addMergingPorts(parts []Capability, part Capability) []Capability {
	i := slices.IndexFunc(parts, func(other Capability) bool {
		return slices.Equal(other.Methods, part.Methods) && slices.Equal(other.Paths, part.Paths)
	})
	if i < 0 {
		return append(parts, part)
	}
	parts[i].Ports = append(parts[i].Ports, part.Ports...)
	return parts
}

// entriesCovering returns, for each reading, the entries that contain the host
// and the path pattern.
func (m comparison) entriesCovering(host, path string, scope []Capability) (whole, split []Capability) {
	inner := m.pattern(path)
	if inner == nil || !m.work.spend(len(scope)) {
		return nil, nil
	}
	for _, entry := range scope {
		if entry.Type != HTTP || !MatchHost(entry.Host, host) {
			continue
		}
		var inWhole, inSplit bool
		for _, text := range entry.Paths {
			contains := m.contains(text, inner, wholeReading)
			inWhole = inWhole || contains
			if strings.Contains(text, "%2F") || strings.Contains(path, "%2F") {
				contains = m.contains(text, inner, splitReading)
			}
			inSplit = inSplit || contains
		}
		if inWhole {
			whole = append(whole, entry)
		}
		if inSplit {
			split = append(split, entry)
		}
	}
	return whole, split
}

func (m comparison) contains(outerText string, inner *strictReadings, which int) bool {
	outer := m.pattern(outerText)
	return outer != nil && m.work.spend(stateCost) &&
		outer[which].takesEnding(inner[which].trailingSlash, inner[which].isOpen()) &&
		containsSegments(outer[which].segments, inner[which].segments, m.work)
}

func (m comparison) pattern(text string) *strictReadings {
	pattern, known := m.patterns[text]
	if !known && m.work.spend(byteCost*len(text)) {
		if parsed, err := parsePattern(text); err == nil {
			pattern = &parsed
		}
		m.patterns[text] = pattern
	}
	return pattern
}
