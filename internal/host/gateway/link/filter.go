package link

import (
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/nested"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// sourceFilter lets only ARP, and TCP and UDP from the guest's own address, reach the stack.
type sourceFilter struct{ nested.Endpoint }

func newSourceFilter(lower stack.LinkEndpoint) *sourceFilter {
	f := &sourceFilter{}
	f.Init(lower, f)
	return f
}

func (f *sourceFilter) DeliverNetworkPacket(protocol tcpip.NetworkProtocolNumber, packet *stack.PacketBuffer) {
	if protocol == header.ARPProtocolNumber || protocol == header.IPv4ProtocolNumber && isGuestTransport(packet) {
		f.Endpoint.DeliverNetworkPacket(protocol, packet)
	}
}

func isGuestTransport(packet *stack.PacketBuffer) bool {
	start, ok := packet.Data().PullUp(header.IPv4MinimumSize)
	if !ok {
		return false
	}
	ip := header.IPv4(start)
	transport := ip.TransportProtocol()
	return ip.SourceAddress() == tcpip.AddrFrom4(GuestAddress.Addr().As4()) &&
		!header.IsV4LoopbackAddress(ip.DestinationAddress()) && // The stack would log it.
		(transport == header.TCPProtocolNumber || transport == header.UDPProtocolNumber)
}
