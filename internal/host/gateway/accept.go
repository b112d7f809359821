package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/gateway/link"
	"github.com/writ-sandbox/writ/internal/host/gateway/resolver"
)

// A guestConn is the guest's side of a connection, as link.Conn provides it.
type guestConn interface {
	halfCloser
	resetter
	Finish(context.Context)
	AwaitHangUp(context.Context)
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// accept admits one attempt to connect, and returns when the connection is gone.
func (g *Gateway) accept(from source, attempt *link.Attempt) {
	refuse := func(limit int, what string) {
		r := Record{Protocol: protocolTCP, Host: g.hostAt(attempt.Destination.Addr()), Port: int(attempt.Destination.Port())}
		g.nobody.recordRefusal(r, overLimit(limit, what))
		attempt.Refuse()
	}
	if !g.connections.take() {
		refuse(MaxConnections, "connections")
		return
	}
	defer g.connections.give()
	if !g.handshakes.take() {
		refuse(MaxPendingHandshakes, "connections being opened")
		return
	}
	// Asking before the SYN is answered ties the owner to the socket that completes the handshake.
	c := g.identify(from, attempt.Source, attempt.Destination)
	guest, err := attempt.Accept()
	g.handshakes.give()
	if err == nil {
		guest.Coalesce = g.config.PromptAcks
		c.serve(guest)
	}
}

func overLimit(limit int, what string) *capability.Denial {
	return deny(CodeLimitExceeded, fmt.Sprintf("the sandbox is at its limit of %d %s", limit, what))
}

// identify binds a connection to its destination and, for good, to its step.
func (g *Gateway) identify(from source, source, destination netip.AddrPort) *connection {
	c := &connection{
		gateway:   g,
		step:      g.nobody,
		annex:     from.annex,
		host:      g.hostAt(destination.Addr()),
		port:      int(destination.Port()),
		hostFixed: resolver.Range.Contains(destination.Addr()),
		isDNS:     destination == link.DNSServer,
	}
	if c.isDNS {
		return c
	}
	ctx, cancel := context.WithTimeout(g.nobody.ctx, OwnerTimeout)
	defer cancel()
	owner, err := from.owner(ctx, source, destination)
	if err != nil {
		c.disown(CodeUnknownOwner, "no known process owns the connection")
		return c
	}
	c.owner = owner
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.step = g.steps[owner.Step]; c.step == nil || c.step.borrower != nil {
		c.disownForClosedStep()
	}
	return c
}

// hostAt returns the name behind a synthetic address, or else the literal.
func (g *Gateway) hostAt(address netip.Addr) string {
	if name, ok := g.resolver.Name(address); ok {
		return name
	}
	return address.String()
}
