package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/fdbased"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/writ-sandbox/writ/internal/host/gateway/link"
)

// The guest does not answer on ports up to deafPorts, so a handshake forged from one stays half open.
const deafPorts = 300

// A guest is a second network stack, whose only link is a socket pair to the gateway.
type guest struct {
	stack *stack.Stack
	fd    int
}

func attachGuest(t testing.TB, g *Gateway) *guest { return attachWith(t, g.Attach) }

func attachWith(t testing.TB, attach func(fd int) error) *guest {
	fds := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	for _, fd := range fds {
		check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20))
	}
	check(t, attach(fds[0]))
	check(t, unix.Close(fds[0]))

	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, arp.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	endpoint := must(fdbased.New(&fdbased.Options{
		FDs: fds[1:], MTU: MTU, EthernetHeader: true, Address: tcpip.LinkAddress(GuestMAC),
		RXChecksumOffload: true, GSOMaxSize: 64 << 10, PacketDispatchMode: fdbased.RecvMMsg, ProcessorsPerChannel: 1,
	}))
	t.Cleanup(func() {
		endpoint.Attach(nil)
		s.Destroy()
		check(t, unix.Close(fds[1]))
	})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, func(id stack.TransportEndpointID, _ *stack.PacketBuffer) bool {
		return id.LocalPort <= deafPorts
	})
	own := tcpip.AddressWithPrefix{Address: tcpip.AddrFrom4(GuestAddress.Addr().As4()), PrefixLen: GuestAddress.Bits()}
	sack := tcpip.TCPSACKEnabled(true)
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &sack),
		s.CreateNIC(1, endpoint),
		s.AddProtocolAddress(1, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: own}, stack.AddressProperties{}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, Gateway: tcpip.AddrFrom4(GatewayAddress.As4()), NIC: 1}})
	return &guest{stack: s, fd: fds[1]}
}

func fullAddress(a netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{Addr: tcpip.AddrFrom4(a.Addr().As4()), Port: a.Port()}
}

func (g *guest) dialUDP(to netip.AddrPort) net.Conn {
	remote := fullAddress(to)
	return must(gonet.DialUDP(g.stack, nil, &remote, ipv4.ProtocolNumber))
}

func (g *guest) query(name string, kind uint16) (*dns.Msg, error) {
	conn := &dns.Conn{Conn: g.dialUDP(link.DNSServer)}
	defer conn.Close()
	reply, _, err := (&dns.Client{Timeout: patience}).ExchangeWithConn(new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), conn)
	return reply, err
}

func (g *guest) lookUp(host string) (netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return literal, nil
	}
	reply, err := g.query(host, dns.TypeA)
	if err != nil || len(reply.Answer) != 1 {
		return netip.Addr{}, fmt.Errorf("look up %s: %v, %w", host, reply, err)
	}
	return netip.ParseAddr(reply.Answer[0].(*dns.A).A.String())
}

// dial is what an unmodified program does: a DNS query, and then a connection.
func (g *guest) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(hostPort)
	address, err := g.lookUp(host)
	if err != nil {
		return nil, err
	}
	to := netip.AddrPortFrom(address, uint16(must(strconv.Atoi(port))))
	conn, err := gonet.DialContextTCP(ctx, g.stack, fullAddress(to), ipv4.ProtocolNumber)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
