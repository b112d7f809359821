package gateway

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/writ-sandbox/writ/internal/host/gateway/link"
)

func (w *world) wantConnectionRefused() {
	w.t.Helper()
	if _, err := w.guest.dial(w.t.Context(), "tcp", "api.test:443"); !strings.Contains(fmt.Sprint(err), "refused") {
		w.t.Fatalf("connecting gave %v, want a refusal", err)
	}
	w.wantRecordedDenial(CodeLimitExceeded)
}

func TestConnectionsAreLimited(t *testing.T) {
	w := apiWorld(t, publicOnly)
	var last net.Conn
	for range MaxConnections {
		last = w.connect("api.test:443")
	}
	w.wantConnectionRefused()
	check(t, last.Close())
	eventually(t, "a free slot", func() bool { return len(w.connections) < MaxConnections })
	w.wantUse(w.get("https://api.test/public/x"))
}

func TestPendingHandshakesAreLimited(t *testing.T) {
	var waiting atomic.Int64
	w := apiWorld(t, publicOnly, func(c *Config) {
		c.Owner = func(context.Context, netip.AddrPort, netip.AddrPort) (Owner, error) {
			waiting.Add(1)
			return Owner{Step: theStep}, nil
		}
	})
	for i := range MaxPendingHandshakes {
		w.guest.inject(synFrame(GuestAddress.Addr(), deafPorts-uint16(i)))
		eventually(t, "an attempt", func() bool { return waiting.Load() > int64(i) })
	}
	w.wantConnectionRefused()
}

func TestRequestsAndStreamsAreLimited(t *testing.T) {
	w := apiWorld(t, publicOnly, func(c *Config) {
		c.Resolve = func(ctx context.Context, _ string) ([]netip.Addr, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	for started := 0; started < MaxRequests; {
		framer := w.connectHTTP2()
		for stream := uint32(1); stream < 2*MaxStreams && started < MaxRequests; stream += 2 {
			w.startStream(framer, stream, "/public/x")
			started++
		}
		if started == MaxStreams {
			w.startStream(framer, 2*MaxStreams+1, "/public/x")
			awaitVerdict(framer)
			w.wantRecordedDenial(CodeMalformedRequest)
		}
	}
	eventually(t, "all in flight", func() bool { return len(w.requests) == MaxRequests })
	w.wantProblem(w.get("https://api.test/public/x"), http.StatusTooManyRequests, CodeLimitExceeded)
	w.wantRecordedDenial(CodeLimitExceeded)
	w.end()
}

func TestUpstreamConnectionsAreLimited(t *testing.T) {
	w := apiWorld(t, publicOnly)
	for range MaxUpstreamConnections {
		w.upstreamConnections.take()
	}
	equal(t, "detail", w.wantProblem(w.get("https://api.test/public/x"), http.StatusBadGateway, CodeUpstreamFailed).Detail, errTooManyUpstreams.Error())
	w.dials.none(t)
}

func TestGuestThatStopsReadingKeepsItsSlot(t *testing.T) {
	w := newWorld(t)
	var upstream sync.WaitGroup
	upstream.Add(1)
	w.serveTCP(5432, func(conn *net.TCPConn) {
		defer upstream.Done()
		_, _ = conn.Write(make([]byte, 256<<10))
	})
	w.open("tcp db.test:5432")
	w.guest.stack.SetTransportProtocolOption(header.TCPProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: 4096, Default: 4096, Max: 4096})
	conn := w.connect("db.test:5432")
	check(t, conn.(halfCloser).CloseWrite())
	upstream.Wait()
	eventually(t, "the tunnel's end", func() bool { return len(w.upstreamConnections) == 0 })
	must(w.guest.lookUp("round.trip"))
	equal(t, "connections", len(w.connections), 1)
	w.end()
	w.settle()
}

func TestCachedCertificatesAreLimited(t *testing.T) {
	issuer, _ := newIssuer()
	cache := newLeafCache(issuer)
	for i := range MaxCachedCertificates + 1 {
		name := fmt.Sprintf("host%d.test", i)
		equal(t, "reused", must(cache.get(name)), must(cache.get(name)))
	}
	equal(t, "bounded", len(cache.leaves) <= MaxCachedCertificates, true)
}

func TestDNSWorksOverTCP(t *testing.T) {
	w := newWorld(t)
	reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion("api.test.", dns.TypeA), &dns.Conn{Conn: w.connect(link.DNSServer.String())})
	check(t, err)
	equal(t, "address", reply.Answer[0].(*dns.A).A.String(), must(w.guest.lookUp("API.test")).String())
	w.records.none(t)
}

func TestRefusedDNSQueryIsRecorded(t *testing.T) {
	w := newWorld(t)
	equal(t, "rcode", must(w.guest.query(`api\000.test`, dns.TypeA)).Rcode, dns.RcodeNameError)
	w.wantRecordedDenial(CodeMalformedRequest)
}

func TestOtherUDPIsRefusedAndRecorded(t *testing.T) {
	w := apiWorld(t, everything)
	for host, port := range map[string]uint16{"api.test": 443, publicAddress.String(): 53} {
		conn := w.guest.dialUDP(netip.AddrPortFrom(must(w.guest.lookUp(host)), port))
		writeTo(conn, "datagram")
		w.awaitRecord()
		r := w.wantRecordedDenial(CodeProtocolRefused)
		equal(t, "recorded", fmt.Sprint(r.Protocol, r.Host, r.Port), fmt.Sprint("udp", host, port))
		// An error does not wake a reader of this stack, so it reads again and again.
		var err error
		for began := time.Now(); !strings.Contains(fmt.Sprint(err), "refused") && time.Since(began) < patience; {
			check(t, conn.SetDeadline(time.Now().Add(10*time.Millisecond)))
			_, err = conn.Read(make([]byte, 1))
		}
		if !strings.Contains(fmt.Sprint(err), "refused") {
			t.Errorf("reading gave %v, want a refusal", err)
		}
		check(t, conn.Close())
	}
	w.dials.none(t)
}

func TestForgedSourceAddressIsDropped(t *testing.T) {
	var sources journal[netip.Addr]
	w := newWorld(t, func(c *Config) {
		c.Owner = func(_ context.Context, source, _ netip.AddrPort) (Owner, error) {
			sources.add(source.Addr())
			return Owner{}, nil
		}
	})
	w.guest.inject(synFrame(netip.MustParseAddr("11.0.0.2"), 1))
	w.guest.inject(synFrame(GuestAddress.Addr(), 1))
	eventually(t, "the honest attempt", func() bool { return slices.Contains(sources.all(), GuestAddress.Addr()) })
	check(t, w.Close())
	sources.only(t)
}

func TestGarbageOnTheLinkHarmsNothing(t *testing.T) {
	w := apiWorld(t, publicOnly)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		frame := append(synFrame(GuestAddress.Addr(), deafPorts+1+uint16(i%10_000)), make([]byte, 64)...)
		for range 1 + random.IntN(8) {
			frame[random.IntN(len(frame))] = byte(random.Uint32())
		}
		w.guest.inject(frame[:random.IntN(len(frame)+1)])
	}
	eventually(t, "a working link", func() bool {
		response, err := w.client("h2").Do(w.newRequest("GET", "https://api.test/public/x", nil))
		return err == nil && readAnswer(response, nil).body == "ok"
	})
	w.received.only(t)
}

const virtioHeaderBytes = 10

func synFrame(source netip.Addr, port uint16) []byte {
	const packetBytes = header.IPv4MinimumSize + header.TCPMinimumSize
	frame := make([]byte, virtioHeaderBytes+header.EthernetMinimumSize+packetBytes)
	header.Ethernet(frame[virtioHeaderBytes:]).Encode(&header.EthernetFields{
		SrcAddr: tcpip.LinkAddress(GuestMAC), DstAddr: tcpip.LinkAddress(GatewayMAC), Type: header.IPv4ProtocolNumber,
	})
	ip := header.IPv4(frame[len(frame)-packetBytes:])
	ip.Encode(&header.IPv4Fields{
		TotalLength: packetBytes, TTL: 64, Protocol: uint8(header.TCPProtocolNumber),
		SrcAddr: tcpip.AddrFrom4(source.As4()), DstAddr: tcpip.AddrFrom4(publicAddress.As4()),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	header.TCP(ip.Payload()).Encode(&header.TCPFields{SrcPort: port, DstPort: 443, DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagSyn, WindowSize: 1000})
	return frame
}

// inject writes a frame past the guest's own stack.
func (g *guest) inject(frame []byte) {
	for unix.Send(g.fd, frame, 0) == unix.EAGAIN {
		time.Sleep(time.Millisecond)
	}
}
