package gateway

import (
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/egress"
)

var errFiltered = errors.New("the sandbox's network settings deny this destination")

// network is the sandbox's own settings, which hold for every step. It is never modified.
type network struct {
	filter  egress.Filter
	headers egress.Headers
}

// A peer is the host that a use is for and, once it has connected, the address.
type peer struct {
	host    string
	address netip.Addr
}

func (n *network) denies(p peer) bool {
	if !p.address.IsValid() {
		return n.filter.Refuses(p.host)
	}
	return !n.filter.Passes(p.host, p.address)
}

func filtered() *capability.Denial { return deny(CodeEgressDenied, errFiltered.Error()) }

// Restrict replaces the sandbox's own filter and headers. It returns when every connection that no longer passes is gone.
func (g *Gateway) Restrict(filter egress.Filter, headers egress.Headers) {
	next := &network{filter, headers}
	g.network.Store(next)
	g.mu.Lock()
	steps := slices.Collect(maps.Values(g.steps))
	g.mu.Unlock()
	for _, s := range steps {
		s.cutFiltered(next)
		// An opaque connection would go without its host's new headers.
		s.narrow()
	}
}

func (s *step) cutFiltered(n *network) {
	var held []resetter
	s.whileOpen(func() { held = slices.Collect(maps.Keys(s.held)) })
	var cut []*use
	for _, one := range held {
		if u, ok := one.(*use); ok && n.denies(u.peer()) {
			u.resetAsFiltered()
			cut = append(cut, u)
		}
	}
	// A pooled connection has no use, and its name may still pass at another address.
	for _, one := range held {
		if conn, ok := one.(*upstreamConn); ok && n.denies(conn.peer) {
			conn.Reset()
		}
	}
	for _, u := range cut {
		<-u.done
	}
}

func (u *use) peer() peer {
	u.mu.Lock()
	defer u.mu.Unlock()
	return peer{u.record.Host, u.address}
}

func (u *use) connectedTo(conn *upstreamConn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.address = conn.peer.address
}

// resetAsFiltered cuts a use that is under way. Its finish records the denial.
func (u *use) resetAsFiltered() {
	u.wasFiltered.Store(true)
	u.Reset()
}

// headersFor returns the sandbox's own headers for a request, which only TLS may carry.
func (c *connection) headersFor(host string) map[string]string {
	if !c.secure {
		return nil
	}
	return c.gateway.network.Load().headers.For(host)
}

// needsHeaders reports whether relaying the connection unread would leave out the sandbox's own headers.
func (c *connection) needsHeaders() bool {
	return c.port == defaultPort(schemeHTTPS) && len(c.gateway.network.Load().headers.For(c.host)) > 0
}
