package gateway

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A connection is one TCP connection from the guest. Its fields are settled before any request is read.
type connection struct {
	gateway *Gateway
	guest   guestConn
	isDNS   bool
	annex   capability.Type

	step  *step
	owner Owner
	// disowned says why the connection holds nothing, if no open step owns it.
	disowned *capability.Denial

	host string // the name behind the dialled address, or else the literal
	port int
	// hostFixed is false for a literal, which gives way to the name in SNI or Host.
	hostFixed  bool
	secure     bool
	serverName string // canonical; "" without SNI
}

// disown also takes the step's name off the connection's records: an ended step's must be complete.
func (c *connection) disown(code, reason string) {
	c.step, c.owner.Step, c.disowned = c.gateway.nobody, "", deny(code, reason)
}

func (c *connection) disownForClosedStep() {
	reason := "the process is in no step, and the sandbox has no standing capabilities"
	if c.owner.Step != "" {
		reason = fmt.Sprintf("step %q is not open", clip(c.owner.Step))
	}
	c.disown(CodeStepNotOpen, reason)
}

// serve returns when the connection is gone.
func (c *connection) serve(guest guestConn) {
	c.guest = guest
	if !c.step.hold(guest) {
		if c.disownForClosedStep(); !c.step.hold(guest) {
			guest.Reset()
			return
		}
	}
	defer c.step.release(guest)
	defer guest.Finish(c.step.ctx)

	if c.isDNS {
		c.gateway.resolver.ServeStream(guest)
		return
	}
	if c.drive() {
		return
	}
	// A browser would keep a connection that holds nothing, and use it in the next step.
	if c.annex == capability.Browser && c.disowned != nil {
		c.reset(protocolTCP, deny(CodeStepNotOpen, "no step is driving the browser"))
		return
	}
	if c.gateway.network.Load().filter.Refuses(c.host) {
		c.reset(protocolTCP, filtered())
		return
	}
	expectHTTP := c.reachesHTTP()
	notOpaque := c.tunnel(expectHTTP)
	if notOpaque == nil {
		return
	}
	patience := SilenceTimeout
	if expectHTTP {
		patience = PreconnectTimeout
	}
	c.inspect(guest, patience, notOpaque)
}

// reachesHTTP reports whether some request on the connection may be allowed. It only chooses how to listen.
func (c *connection) reachesHTTP() bool {
	return slices.ContainsFunc(append(c.gateway.loansTo(c), c.step), func(s *step) bool { return s.currentGrant().of(c).ReachesHTTP(c.host, c.port) })
}

// inspect serves HTTP, inside at most one layer of TLS, and refuses anything else with notOpaque.
func (c *connection) inspect(conn halfCloser, patience time.Duration, notOpaque *capability.Denial) {
	conn, spoken, err := sniff(conn, patience)
	switch {
	case errors.Is(err, errUnused):
	case spoken == speaksHTTP1 || spoken == speaksHTTP2:
		c.gateway.server.serve(c, conn, spoken == speaksHTTP2)
	case spoken == speaksTLS && !c.secure:
		c.terminateTLS(conn, patience, notOpaque)
	case c.secure:
		c.reset(protocolTLS, notOpaque)
	default:
		c.reset(protocolTCP, notOpaque)
	}
}

func (c *connection) reset(protocol string, denial *capability.Denial) {
	c.step.recordRefusal(c.newRecord(protocol), denial)
	c.guest.Reset()
}

func (c *connection) newRecord(protocol string) Record {
	return Record{Owner: c.owner, Annex: c.annex, Protocol: protocol, Host: c.host, Port: c.port}
}
