package gateway

import (
	"errors"
	"io"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// tunnel serves the connection as an opaque one, or says why it must be inspected instead.
func (c *connection) tunnel(expectHTTP bool) (notOpaque *capability.Denial) {
	ask := func(granted *grant) (capability.Permit, *capability.Denial) {
		permit, denial := granted.CheckTCP(c.host, c.port)
		if to := granted.upstreams[c.host].origin; denial == nil && to.port != 0 && to.scheme != schemeTCP {
			denial = granted.CheckOpaqueHTTP(c.host) // Every port leads to the origin's.
		}
		if denial == nil && expectHTTP && granted.upstreams[c.host].credential != nil {
			denial = deny(CodeProtocolRefused, "the host has a credential, so only HTTP is served where HTTP is granted")
		}
		if denial == nil && expectHTTP && c.needsHeaders() {
			denial = deny(CodeProtocolRefused, "the sandbox sets headers for the host, so only HTTP is served on port 443")
		}
		return permit, denial
	}
	u := c.newUse(c.step.ctx, protocolTCP, ask)
	defer u.finish()
	denial := u.admit(ask)
	if denial != nil && (expectHTTP || denial.Hold == nil) {
		return denial
	}
	if held := u.awaitApproval(denial, ask); held != nil {
		if held == denial {
			return denial
		}
		c.reset(protocolTCP, held)
		return nil
	}

	to := u.grant.upstreams[c.host]
	// A failed lookup is still a use: the name has left the machine.
	target, denial, lookupErr := u.locateAndPay(to, c.host, to.tcpPort(c.port), int64(len(c.host)))
	if err := u.recordVerdict(denial); err != nil || denial != nil || lookupErr != nil {
		u.Reset()
		return nil
	}
	u.join(target)
	return nil
}

// join relays between the guest and the upstream, and looks at none of the bytes.
func (u *use) join(t target) {
	remote, err := u.step.dial(u.ctx, t)
	if errors.Is(err, errFiltered) {
		u.resetAsFiltered()
	}
	if err != nil {
		u.Reset()
		return
	}
	defer remote.Close()
	u.connectedTo(remote)
	u.occupy(remote)

	relay := func(to halfCloser, from io.Reader) {
		buffer := copyBuffers.Get()
		defer copyBuffers.Put(buffer)
		if _, err := io.CopyBuffer(to, from, buffer); err != nil {
			u.Reset()
			return
		}
		_ = to.CloseWrite() // If this fails, so does the other direction.
	}
	guest := u.connection.guest
	var upload sync.WaitGroup
	upload.Go(func() { relay(remote, u.metered(guest)) })
	relay(guest, remote)
	upload.Wait()
}

var copyBuffers = &bufferPool{sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[copyBufferBytes]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[copyBufferBytes]byte)(b)) }
