package capability

import "slices"

// Uncovered returns the parts of wanted that lie outside any one of the scopes.
// A part is one method, path pattern and port, so several entries of a scope can
// cover a capability together. An entry with a limit covers only what has one at
// most as large: see Index.Inherit. All capabilities must be canonical. The only
// error is ErrTooComplex.
func Uncovered(wanted []Capability, scopes ...[]Capability) ([]Capability, error) {
	work := newMeter()
	var comparisons []*comparison
	for _, scope := range scopes {
		comparisons = append(comparisons, NewIndex(scope).compare(nil, work))
	}
	return selectParts(wanted, work, func(c *entry, p part) bool {
		return !all(comparisons, func(m *comparison) bool { return m.covers(c, p) })
	})
}

// Uncovered is the function of that name, with the index as the one scope.
// Unless usable is nil, only entries that it accepts count. It is asked at most
// once of each, and only of one that would cover a part.
func (x *Index) Uncovered(wanted []Capability, usable func(entry int) bool) ([]Capability, error) {
	m := x.compare(usable, newMeter())
	return selectParts(wanted, m.work, func(c *entry, p part) bool { return !m.covers(c, p) })
}

// Covered returns the parts of wanted that Uncovered does not.
func (x *Index) Covered(wanted []Capability, usable func(entry int) bool) ([]Capability, error) {
	m := x.compare(usable, newMeter())
	return selectParts(wanted, m.work, m.covers)
}

func selectParts(wanted []Capability, work *meter, chosen func(*entry, part) bool) ([]Capability, error) {
	var parts []Capability
	for i, c := range wanted {
		prepared := newEntry(c, i)
		parts = append(parts, c.partsWhere(func(p part) bool { return work.spend(1) && chosen(prepared, p) })...)
		if err := work.err(); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// A comparison holds what one call has learnt of an index.
type comparison struct {
	index   *Index
	work    *meter
	usable  func(int) bool
	answers map[int]bool

	// byPath is for the capability that was last asked about.
	last   *entry
	byPath map[string][][]*entry
}

func (x *Index) compare(usable func(int) bool, work *meter) *comparison {
	return &comparison{index: x, work: work, usable: usable, answers: map[int]bool{}}
}

func (m *comparison) isUsable(e *entry) bool {
	answer, known := m.answers[e.position]
	if !known {
		answer = m.usable == nil || m.usable(e.position)
		m.answers[e.position] = answer
	}
	return answer
}

func (m *comparison) covers(c *entry, p part) bool {
	return all(m.containing(c, p), func(entries []*entry) bool {
		return slices.ContainsFunc(entries, func(e *entry) bool { return e.allowsLimitsOf(c.Capability) && m.isUsable(e) })
	})
}

// containing returns the entries that contain a part, limits aside. There is a
// list for each reading of its path, and the part needs an entry from every list.
func (m *comparison) containing(c *entry, p part) [][]*entry {
	var found []*entry
	switch c.Type {
	case HTTP:
		return m.containingRequest(c, p)
	case MCP:
		return m.containingTool(c, p)
	case TCP:
		found = m.index.grantingTCP(c.Host, p.port)
	case ServicePort:
		m.work.spend(len(m.index.services))
		found = m.index.grantingService(p.port)
	case FS:
		found = slices.DeleteFunc(m.index.mounts.along(nil, mountSegments(c.Mount)), func(e *entry) bool {
			return !isUnder(c.Mount, e.Mount) || e.Mode.access() < c.Mode.access()
		})
	case Root:
		found = m.index.roots
	case Browser:
		return m.containingURL(p.method, p.path)
	case Desktop, Robot:
		found = m.containingDriver(c, p)
	}
	m.work.spend(len(found))
	return [][]*entry{found}
}

func (m *comparison) containingRequest(c *entry, p part) [][]*entry {
	var lists [][]*entry
	for _, entries := range m.containingPath(c, p.path) {
		m.work.spend(len(entries))
		lists = append(lists, slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool {
			return !e.grantsMethod(p.method) || !e.grantsPort(HTTP, c.Host, p.port)
		}))
	}
	return lists
}

// containingPath returns, for each reading, the entries that contain the host, the path pattern and the matchers.
func (m *comparison) containingPath(c *entry, path string) [][]*entry {
	if m.last != c {
		m.last, m.byPath = c, map[string][][]*entry{}
	}
	if lists, known := m.byPath[path]; known {
		return lists
	}
	readings, err := parsePattern(path)
	lists := make([][]*entry, len(readings))
	m.byPath[path] = lists
	if err != nil || !m.work.spend(byteCost*len(path)) {
		return lists
	}
	for which, inner := range readings {
		for _, outer := range m.index.strictRoutes(c.Host, which, inner.segments) {
			if m.work.spend(stateCost) && outer.takesEnding(inner) && containsSegments(outer.segments, inner.segments, m.work) &&
				outer.queryOn(outer.reading).contains(c.queryOn(inner), m.work) && outer.body.contains(c.body, m.work) {
				lists[which] = append(lists[which], outer.entry)
			}
		}
		lists[which] = inOrder(lists[which])
	}
	return lists
}
