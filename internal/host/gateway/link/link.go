// Package link is the far end of a guest's only network interface: a TCP/IP
// stack that answers for every address and routes to none.
package link

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

// MTU is the largest IP packet on the link.
const MTU = 65520

// Every guest has the same addresses, so a restored one needs no renumbering.
// They come from the benchmarking range, which real services do not use.
var (
	GuestAddress   = netip.MustParsePrefix("198.19.255.254/30")
	GatewayAddress = netip.MustParseAddr("198.19.255.253")
	GuestMAC       = net.HardwareAddr{0x02, 0x57, 0x52, 0x49, 0x54, 0x02}
	GatewayMAC     = net.HardwareAddr{0x02, 0x57, 0x52, 0x49, 0x54, 0x01}
	DNSServer      = netip.AddrPortFrom(GatewayAddress, 53)
)

const (
	nic = 1
	// A round trip takes microseconds, so small fixed buffers fill the link, and
	// they bound what a guest that stops reading can make us hold.
	socketBufferBytes = 512 << 10
)

// Handlers receive what the guest sends.
type Handlers struct {
	// TCP is called on a goroutine of its own for each attempt to connect, and must accept or refuse it.
	TCP func(*Attempt)
	// MaxAttempts bounds the attempts that are neither accepted nor refused. Further SYNs are dropped.
	MaxAttempts int
	// DNS answers a datagram sent to DNSServer, or returns nil.
	DNS func(query []byte) []byte
	// RefusedUDP is told of other datagrams, except those that arrive faster than it returns.
	RefusedUDP func(destination netip.AddrPort)
}

// A Link runs the stack on one packet socket.
type Link struct {
	handlers Handlers
	endpoint *endpoint
	stack    *stack.Stack
	dns      *gonet.UDPConn
	refused  chan netip.AddrPort

	mu       sync.Mutex
	closed   bool
	routines sync.WaitGroup
}

// Attach starts a stack on a duplicate of the socket, whose frames each follow a virtio-net header.
func Attach(packetSocketFD int, handlers Handlers) (*Link, error) {
	fd, err := unix.FcntlInt(uintptr(packetSocketFD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicate the packet socket: %w", err)
	}
	endpoint, err := newEndpoint(fd)
	if err != nil {
		return nil, fmt.Errorf("attach to the packet socket: %w", err)
	}
	l := &Link{
		handlers: handlers,
		endpoint: endpoint,
		refused:  make(chan netip.AddrPort, refusedQueueLength),
		stack: stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, arp.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
		}),
	}
	if err := l.start(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.routines.Go(l.answerDNS)
	l.routines.Go(l.reportRefusedUDP)
	return l, nil
}

func (l *Link) start() (err error) {
	s := l.stack
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, socketBufferBytes, l.handlers.MaxAttempts, l.forwardTCP).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, l.refuseUDP)

	gateway := tcpip.AddrFrom4(GatewayAddress.As4())
	guest := tcpip.AddrFrom4(GuestAddress.Addr().As4())
	sack := tcpip.TCPSACKEnabled(true)
	// The link never reorders, and TIME-WAIT would only stall a guest that reuses a port.
	timeWait := tcpip.TCPTimeWaitTimeoutOption(0)
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, Gateway: guest, NIC: nic}})
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &sack),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &timeWait),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: socketBufferBytes, Max: socketBufferBytes}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: socketBufferBytes, Max: socketBufferBytes}),
		s.CreateNIC(nic, newSourceFilter(l.endpoint)),
		s.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: gateway.WithPrefix()}, stack.AddressProperties{}),
		s.AddStaticNeighbor(nic, ipv4.ProtocolNumber, guest, tcpip.LinkAddress(GuestMAC)),
		s.SetSpoofing(nic, true),
		s.SetPromiscuousMode(nic, true),
	} {
		if err != nil {
			return fmt.Errorf("configure the network stack: %s", err)
		}
	}
	l.dns, err = gonet.DialUDP(s, &tcpip.FullAddress{NIC: nic, Addr: gateway, Port: DNSServer.Port()}, nil, ipv4.ProtocolNumber)
	if err != nil {
		return fmt.Errorf("listen for DNS: %w", err)
	}
	return nil
}

// Close resets what is still connected, and returns once every handler has. It is called once.
func (l *Link) Close() error {
	// The stack would do this under a lock that the reader may be waiting for.
	l.endpoint.Attach(nil)
	l.mu.Lock()
	l.closed = true
	close(l.refused)
	l.mu.Unlock()

	returned := make(chan struct{})
	go func() {
		l.routines.Wait()
		close(returned)
	}()
	// Aborting ends the DNS listener and the handshakes. One that is just starting can slip past a sweep.
	sweep := time.NewTicker(10 * time.Millisecond)
	defer sweep.Stop()
	for {
		for _, endpoint := range l.stack.RegisteredEndpoints() {
			endpoint.Abort()
		}
		select {
		case <-returned:
			l.stack.Destroy()
			return l.endpoint.socket.Close()
		case <-sweep.C:
		}
	}
}

func addrPort(address tcpip.Address, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4(address.As4()), port)
}
