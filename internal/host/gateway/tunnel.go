package gateway

import (
	"io"
	"sync"
)

// tunnel joins the guest to the upstream, and looks at none of the bytes.
func (c *connection) tunnel(u upstream) {
	// A failed lookup is still a use: the name has left the machine.
	target, denial, lookupErr := c.step.locate(c.step.ctx, u, c.host, u.tcpPort(c.port))
	if err := c.step.record(c.newRecord(protocolTCP), denial); err != nil || denial != nil || lookupErr != nil {
		c.guest.Reset()
		return
	}
	remote, err := c.step.dial(target)
	if err != nil {
		c.guest.Reset()
		return
	}
	defer remote.Close()

	relay := func(to, from halfCloser) {
		buffer := copyBuffers.Get()
		defer copyBuffers.Put(buffer)
		if _, err := io.CopyBuffer(to, from, buffer); err != nil {
			remote.Reset()
			c.guest.Reset()
			return
		}
		_ = to.CloseWrite() // If this fails, so does the other direction.
	}
	var upload sync.WaitGroup
	upload.Go(func() { relay(remote, c.guest) })
	relay(c.guest, remote)
	upload.Wait()
}

var copyBuffers = &bufferPool{sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[copyBufferBytes]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[copyBufferBytes]byte)(b)) }
