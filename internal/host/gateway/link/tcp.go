package link

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// An Attempt is a SYN that has not been answered.
type Attempt struct {
	Source, Destination netip.AddrPort
	request             *tcp.ForwarderRequest
}

func (l *Link) forwardTCP(request *tcp.ForwarderRequest) {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		request.Complete(false)
		return
	}
	l.routines.Add(1)
	l.mu.Unlock()
	defer l.routines.Done()

	id := request.ID()
	l.handlers.TCP(&Attempt{
		Source:      addrPort(id.RemoteAddress, id.RemotePort),
		Destination: addrPort(id.LocalAddress, id.LocalPort),
		request:     request,
	})
}

// Refuse answers with a reset.
func (a *Attempt) Refuse() { a.request.Complete(true) }

// Accept completes the handshake.
func (a *Attempt) Accept() (*Conn, error) {
	var queue waiter.Queue
	endpoint, err := a.request.CreateEndpoint(&queue)
	a.request.Complete(err != nil)
	if err != nil {
		return nil, fmt.Errorf("handshake with the guest: %s", err)
	}
	return &Conn{TCPConn: gonet.NewTCPConn(&queue, endpoint), endpoint: endpoint}, nil
}

// A Conn is a connection that the guest opened.
type Conn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	// Coalesce lets a large write wait for the guest to acknowledge the last, and share a packet with the next.
	// It is set before the first write, and only for a guest that does not delay its acknowledgements.
	Coalesce bool
}

// largeWrite is a full TLS record, which more is likely to follow.
const largeWrite = 16 << 10

// Write sends a small write at once, with all that was waiting.
func (c *Conn) Write(data []byte) (int, error) {
	if options, large := c.endpoint.SocketOptions(), len(data) >= largeWrite; c.Coalesce && large != options.GetDelayOption() {
		if large {
			options.SetDelayOption(true)
		} else {
			defer options.SetDelayOption(false)
		}
	}
	return c.TCPConn.Write(data)
}

// AwaitHangUp returns when ctx ends, or the guest closes or resets the connection, even with bytes unread.
func (c *Conn) AwaitHangUp(ctx context.Context) {
	// The stack announces a FIN only as something to read, and before its state shows it.
	for pause := time.Millisecond; tcp.EndpointState(c.endpoint.State()) == tcp.StateEstablished; pause = min(2*pause, time.Second/4) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Reset ends the connection at once, and discards what has not been delivered.
func (c *Conn) Reset() {
	c.endpoint.Abort()
	c.endpoint.Close()
}

// Finish closes the connection and waits until the stack holds nothing for it,
// so that a guest that stops reading cannot pile up buffers that nobody counts.
func (c *Conn) Finish(ctx context.Context) {
	c.endpoint.Close()
	// The stack raises no single event for this.
	for pause := time.Millisecond; c.closing(); pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			c.Reset()
			return
		case <-time.After(pause):
		}
	}
}

func (c *Conn) closing() bool {
	state := tcp.EndpointState(c.endpoint.State())
	return state != tcp.StateClose && state != tcp.StateError && state != tcp.StateTimeWait
}
