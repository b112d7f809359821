package gateway

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// driverDomain follows a driver's type in the name by which a sandbox reaches it.
const driverDomain = ".writ"

// A source is one of the guests behind the gateway.
type source struct {
	// annex is the type of the driver that it belongs to, or empty for the sandbox itself.
	annex capability.Type
	owner func(ctx context.Context, source, destination netip.AddrPort) (Owner, error)
}

// AttachAnnex is Attach for a driver's guest, each of whose connections belongs to the step that holds the driver, or to none.
func (g *Gateway) AttachAnnex(packetSocketFD int, kind capability.Type, owner func(ctx context.Context, from, to netip.AddrPort) (step string, isOwned bool)) error {
	return g.attach(packetSocketFD, source{kind, func(ctx context.Context, from, to netip.AddrPort) (Owner, error) {
		if step, isOwned := owner(ctx, from, to); isOwned {
			return Owner{Step: step}, nil
		}
		return Owner{}, errors.New("no step owns the connection")
	}})
}

// of returns what the grant allows on a connection. A browser has only what is granted to browsers.
func (g *grant) of(c *connection) *grant {
	if c.annex != capability.Browser {
		return g
	}
	if g.browsing == nil {
		return noGrant
	}
	return g.browsing
}

// drive serves a connection of the sandbox's to one of its drivers, and reports whether it was one.
func (c *connection) drive() bool {
	name, isLocal := strings.CutSuffix(c.host, driverDomain)
	if !isLocal || c.annex != "" || c.disowned != nil || c.gateway.config.Drive == nil {
		return false
	}
	return c.gateway.config.Drive(c.step.ctx, capability.Type(name), c.owner, c.guest)
}
