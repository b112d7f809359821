package capability

import (
	"slices"
	"sync"
)

var browserActions = append(slices.Clone(actionsOf[Browser]), Subresource)

// A browserIndex has a list's browser entries as http ones, each at the position of the entry that it came from.
// Whether they grant or forbid shows only in what is asked, so each part is built when it is first needed.
type browserIndex struct {
	granting, forbidding map[string]func() *Index // by action
	// about has the requests that an entry is about. Submitting also lets a step read, but is not about reading.
	about func() *Index
}

func indexBrowsers(drivers []*entry) *browserIndex {
	lazily := func(requests func(Capability) []Capability) func() *Index {
		return sync.OnceValue(func() *Index {
			x := NewIndex(nil)
			for _, e := range drivers {
				if e.Type != Browser {
					continue
				}
				for _, request := range requests(e.Capability) {
					x.add(request, e.position)
				}
			}
			return x
		})
	}
	b := &browserIndex{granting: map[string]func() *Index{}, forbidding: map[string]func() *Index{}}
	for _, action := range browserActions {
		b.granting[action] = lazily(func(c Capability) []Capability { return requestsTo(c.urlsFor(action), readingMethods) })
		b.forbidding[action] = lazily(func(c Capability) []Capability { return forbiddenRequests([]Capability{c}, action) })
	}
	b.about = lazily(func(c Capability) []Capability {
		return slices.Concat(
			requestsTo(slices.Concat(c.urlsFor(Subresource), c.urlsFor(Download)), readingMethods),
			requestsTo(slices.Concat(c.urlsFor(Submit), c.urlsFor(Upload)), writingMethods))
	})
	return b
}

// containingURL is containing for one action at one URL.
func (m *comparison) containingURL(action, url string) [][]*entry {
	request, err := parseURL(url)
	if err != nil || m.index.browsers == nil || m.index.browsers.granting[action] == nil {
		return [][]*entry{nil}
	}
	var lists [][]*entry
	inAction, wanted := m.index.browsers.granting[action]().compare(nil, m.work), newEntry(request, 0)
	for _, port := range request.grantedPorts() {
		lists = append(lists, inAction.containingRequest(wanted, part{request.Paths[0], "GET", port})...)
	}
	return lists
}

// forbidsAllBrowsing leaves subresources aside if there are pages, without which those are of no use.
func (x *Index) forbidsAllBrowsing(c Capability, work *meter) bool {
	if len(c.Actions) == 0 || len(c.URLs) == 0 {
		c.Actions, c.URLs = []string{Subresource}, c.Subresources
	}
	return all(c.Actions, func(action string) bool {
		return all(requestsTo(c.URLs, methodsOf(action)), func(request Capability) bool {
			return x.forbidsAll(request, work) || x.browsers != nil && x.browsers.forbidding[action]().forbidsAll(request, work)
		})
	})
}

// overlapping returns the positions of the entries that share an action with a capability, or are about its requests.
func (b *browserIndex) overlapping(c Capability) []int {
	positions := b.about().Overlapping(c.Requests())
	for _, action := range actionsOf[Browser] {
		if c.Type == Browser && slices.Contains(c.Actions, action) {
			positions = append(positions, b.granting[action]().Overlapping(requestsTo(c.URLs, readingMethods))...)
		}
	}
	return positions
}

// OnEveryPort returns what a traffic or browser capability grants at a canonical host, on all ports, and whether that is
// anything. Given no host, it keeps the capability's own.
func (c Capability) OnEveryPort(host string) (Capability, bool) {
	if c.Type.IsTraffic() {
		c.Ports = Ports{AnyPort}
		if host == "" {
			return c, true
		}
		reaches := MatchHost(c.Host, host)
		c.Host = host
		return c, reaches
	}
	widened := func(urls []string) (there []string) {
		for _, request := range requestsTo(urls, readingMethods) {
			if request, reaches := request.OnEveryPort(host); reaches {
				there = append(there, request.destination()+request.Paths[0])
			}
		}
		return there
	}
	c.URLs, c.Subresources = widened(c.URLs), widened(c.Subresources)
	return c, c.Type == Browser && !c.grantsNothing()
}
