package gateway

import (
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A grant is what a step holds between two renewals. It is never modified.
type grant struct {
	*capability.Checker
	metering  capability.Metering
	limited   []capability.Capability
	upstreams map[string]upstream
	// browsing is what it lets its browser send, or nil.
	browsing *grant
	// actions tells a browser's requests apart, in the grant that is another's browsing.
	actions capability.BrowserChecker
}

var noGrant = newGrant(capability.Authority{}, nil)

func newGrant(authority capability.Authority, upstreams map[string]Upstream) *grant {
	g := &grant{Checker: authority.Prepare(), metering: authority.Metering, upstreams: make(map[string]upstream, len(upstreams))}
	for host, u := range upstreams {
		g.upstreams[host] = parseUpstream(host, u)
	}
	if capability.Names(authority.Allow, capability.Browser) {
		g.browsing = newGrant(authority.Browsing(), upstreams)
		g.browsing.actions = authority.PrepareBrowser()
	}
	held := authority.Allow
	if authority.Within != nil {
		held = slices.Concat(held, *authority.Within)
	}
	for _, c := range held {
		if c.IsLimited() {
			g.limited = append(g.limited, c)
		}
	}
	return g
}
