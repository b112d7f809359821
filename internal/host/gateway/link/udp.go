package link

import "gvisor.dev/gvisor/pkg/tcpip/stack"

const (
	refusedQueueLength = 64
	maxQueryBytes      = 4096
)

func (l *Link) answerDNS() {
	query := make([]byte, maxQueryBytes)
	for {
		n, from, err := l.dns.ReadFrom(query)
		if err != nil {
			return
		}
		if answer := l.handlers.DNS(query[:n]); answer != nil {
			_, _ = l.dns.WriteTo(answer, from) // The guest asks again.
		}
	}
}

// refuseUDP runs on the goroutine that reads the link, so it must not wait.
// Leaving the datagram unhandled makes the stack answer "port unreachable".
func (l *Link) refuseUDP(id stack.TransportEndpointID, _ *stack.PacketBuffer) (handled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		select {
		case l.refused <- addrPort(id.LocalAddress, id.LocalPort):
		default:
		}
	}
	return false
}

func (l *Link) reportRefusedUDP() {
	for destination := range l.refused {
		l.handlers.RefusedUDP(destination)
	}
}
