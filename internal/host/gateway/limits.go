package gateway

import (
	"time"

	"github.com/writ-sandbox/writ/internal/host/gateway/resolver"
)

// Limits for one sandbox. An established stream has no time limit but its step's.
const (
	MaxConnections         = 1024     // from the guest
	MaxPendingHandshakes   = 256      // connections whose owner or TCP handshake is awaited
	MaxRequests            = 1024     // in flight, WebSockets included
	MaxUpstreamConnections = 2048     // dialling, in use or pooled
	MaxHeldRequests        = 64       // that wait for approval, tcp connections included
	MaxBufferedBytes       = 64 << 20 // of bodies that were read to be checked
	MaxFilteredBytes       = 8 << 20  // of one MCP message that may list tools
	MaxStreams             = 100      // on one HTTP/2 connection
	MaxHeaderBytes         = 64 << 10
	MaxCachedCertificates  = 256
	MaxDNSNames            = resolver.MaxNames
	MaxRecordedBytes       = 1024 // of each string in a Record

	OwnerTimeout  = 5 * time.Second
	HeaderTimeout = 30 * time.Second // for a TLS handshake, and for a request's headers
	BodyTimeout   = 30 * time.Second // for a body that is read to be checked
	// SilenceTimeout is how long a new connection may say nothing before it is
	// taken for a protocol in which the server speaks first.
	SilenceTimeout = 2 * time.Second
	// PreconnectTimeout replaces SilenceTimeout where HTTP is granted.
	PreconnectTimeout = 2 * time.Minute
	DialTimeout       = 15 * time.Second // for each of resolving, connecting and TLS upstream
)

// Tuning that a guest cannot observe as a refusal.
const (
	maxIdleUpstreams       = 128
	idleUpstreamTimeout    = 90 * time.Second
	maxResponseHeaderBytes = 1 << 20
	maxCachedLookups       = 256
	lookupLifetime         = 30 * time.Second
	nextAddressDelay       = 3 * time.Second
	copyBufferBytes        = 64 << 10
	maxPieceBytes          = 256 << 10 // of a stream, paid for at once
	maxParsers             = 4
	streamResetGrace       = 500 * time.Millisecond
	// flushInterval applies to responses of known length. All others flush at every write.
	flushInterval = 10 * time.Millisecond
)

// A quota hands out a fixed number of slots, and never waits.
type quota chan struct{}

func (q quota) take() bool {
	select {
	case q <- struct{}{}:
		return true
	default:
		return false
	}
}

func (q quota) give() { <-q }
