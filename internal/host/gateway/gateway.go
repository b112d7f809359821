// Package gateway is a sandbox's only way out. It finds the step that owns each
// connection, checks each request against that step's authority, records the
// decision, and only then reaches the upstream, with the credential that the
// guest never sees.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/host/gateway/link"
	"github.com/writ-sandbox/writ/internal/host/gateway/resolver"
)

// MTU is that of the guest's link.
const MTU = link.MTU

// The link that every guest gets. GatewayAddress is its default route and its DNS server.
var (
	GuestAddress   = link.GuestAddress
	GatewayAddress = link.GatewayAddress
	GuestMAC       = link.GuestMAC
	GatewayMAC     = link.GatewayMAC
)

// An Owner is the process behind a connection.
type Owner struct {
	Step    string // "" is standing
	Command string
}

// Config connects a gateway to its host. Its functions are called concurrently,
// and must not call End, Narrow, Restrict or Close, which wait for them.
type Config struct {
	// Issuer signs the certificates that the guest sees.
	Issuer certs.Issuer
	// Owner asks the guest who owns a TCP connection, before its SYN is answered.
	// After an error the connection holds nothing.
	Owner func(ctx context.Context, source, destination netip.AddrPort) (Owner, error)
	// Record journals a use or a denial. An error refuses the action.
	Record func(Record) error
	// Finished, unless it is nil, is told how a request went. The status is zero unless the upstream answered.
	Finished func(r Record, took time.Duration, status int)
	// Spend durably takes a cost from the run's budget, before it may be sent. It
	// returns a *budget.Exhausted if there is no room. Without it, nothing metered passes.
	Spend func(ctx context.Context, owner Owner, cost budget.Amounts) error
	// Hold files an escalation and waits until ctx ends. Nil means that Lend has been
	// called. An error's text is shown to the guest. Without it, nothing is held.
	Hold func(ctx context.Context, owner Owner, needs capability.Capability) error

	// Gate waits while no traffic may pass, or until ctx ends. Without it, traffic always may.
	Gate func(ctx context.Context) error
	// Drive serves a connection to a driver until either ends. It returns false at once if the sandbox has no such driver.
	Drive func(ctx context.Context, kind capability.Type, owner Owner, conn net.Conn) bool
	// PromptAcks is set if the guests' kernel never delays an acknowledgement. Downloads then go in fewer packets.
	PromptAcks bool
	// Names and Used, which is by step, come from the gateway that a snapshot was taken behind.
	Names []string
	Used  map[string][]byte
	// Resolve and Dial reach upstreams; by default they are the system's.
	// Dial is given only addresses that have passed the address check.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
}

// A Gateway serves one sandbox. Its methods may be called concurrently.
type Gateway struct {
	config    Config
	resolver  *resolver.Resolver
	leaves    *leafCache
	server    *server
	inherited map[string][]usedAllowance
	// nobody holds no authority, and owns all that no open step does.
	nobody *step

	connections, handshakes, requests, upstreamConnections, heldRequests, parsers quota
	bufferedBytes                                                                 atomic.Int64
	network                                                                       atomic.Pointer[network]

	close func() error

	mu     sync.Mutex
	closed bool
	links  map[capability.Type]*link.Link
	steps  map[string]*step
}

// New returns a gateway with no link and no open step, not even standing.
func New(config Config) (*Gateway, error) {
	if config.Owner == nil || config.Record == nil {
		return nil, errors.New("a gateway needs both Owner and Record")
	}
	if config.Resolve == nil {
		config.Resolve = systemResolve
	}
	if config.Gate == nil {
		config.Gate = func(context.Context) error { return nil }
	}
	if config.Dial == nil {
		config.Dial = systemDial
	}
	g := &Gateway{
		config:              config,
		leaves:              newLeafCache(config.Issuer),
		connections:         make(quota, MaxConnections),
		handshakes:          make(quota, MaxPendingHandshakes),
		requests:            make(quota, MaxRequests),
		upstreamConnections: make(quota, MaxUpstreamConnections),
		heldRequests:        make(quota, MaxHeldRequests),
		parsers:             make(quota, maxParsers),
		steps:               map[string]*step{},
		links:               map[capability.Type]*link.Link{},
	}
	if _, err := g.leaves.get(GatewayAddress.String()); err != nil {
		return nil, fmt.Errorf("the gateway's issuer cannot sign: %w", err)
	}
	g.network.Store(&network{})
	g.resolver = resolver.New(g.recordRefusedQuery)
	g.nobody = newStep(g, "")
	if err := g.inherit(); err != nil {
		return nil, fmt.Errorf("take over from a snapshot: %w", err)
	}
	g.server = startServer()
	g.close = sync.OnceValue(g.shutDown)
	return g, nil
}

// Attach serves the guest at the other end of an AF_PACKET socket that has
// PACKET_VNET_HDR set. It uses a duplicate, so the caller should close its own.
func (g *Gateway) Attach(packetSocketFD int) error {
	return g.attach(packetSocketFD, source{owner: g.config.Owner})
}

func (g *Gateway) attach(packetSocketFD int, from source) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.links[from.annex] != nil {
		return errors.New("the gateway is closed or already attached")
	}
	attached, err := link.Attach(packetSocketFD, link.Handlers{
		TCP: func(attempt *link.Attempt) { g.accept(from, attempt) },
		// The surplus leaves room to refuse attempts aloud, rather than drop them.
		MaxAttempts: 2 * MaxPendingHandshakes,
		DNS:         g.resolver.Answer,
		RefusedUDP:  g.recordRefusedDatagram,
	})
	if err == nil {
		g.links[from.annex] = attached
	}
	return err
}

// Open gives a step its authority, and its upstreams by canonical host. For a
// step that is already open it replaces both, and keeps its connections.
func (g *Gateway) Open(step string, authority capability.Authority, upstreams map[string]Upstream) {
	granted := newGrant(authority, upstreams)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	if open := g.steps[step]; open != nil && open.renew(granted) {
		return
	}
	opened := newStep(g, step)
	opened.renew(granted)
	g.steps[step] = opened
}

// Narrow is Open for a step or loan that is open, and does nothing for any other. It returns
// when every request, WebSocket and tcp connection that the new authority would not allow is gone.
func (g *Gateway) Narrow(step string, authority capability.Authority, upstreams map[string]Upstream) {
	g.mu.Lock()
	open := g.steps[step]
	g.mu.Unlock()
	if open != nil {
		open.renew(newGrant(authority, upstreams))
		open.narrow()
	}
}

// End cuts every connection of a step and its loans, on both sides, and drops their credentials.
// When it returns they are gone, and no Record or Spend for them is running or can begin.
func (g *Gateway) End(step string) {
	// They stay listed meanwhile, so that a concurrent End waits too.
	ending := g.markEnding(step)
	for _, s := range ending {
		s.cut()
	}
	for _, s := range ending {
		s.wait()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range ending {
		g.forgetLocked(s)
	}
}

// markEnding returns a step and its loans, to which none can then be added.
func (g *Gateway) markEnding(name string) []*step {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.steps[name]
	if s == nil {
		return nil
	}
	s.ending = true
	return append([]*step{s}, s.loans...)
}

func (g *Gateway) forgetLocked(s *step) {
	if g.steps[s.name] == s {
		delete(g.steps, s.name)
	}
	if s.borrower != nil {
		s.borrower.loans = slices.DeleteFunc(s.borrower.loans, func(loan *step) bool { return loan == s })
	}
}

// Close ends every step and stops the link.
func (g *Gateway) Close() error { return g.close() }

func (g *Gateway) shutDown() error {
	g.mu.Lock()
	g.closed = true
	steps := []*step{g.nobody}
	for _, s := range g.steps {
		steps = append(steps, s)
	}
	g.mu.Unlock()

	for _, s := range steps {
		s.cut()
	}
	for _, s := range steps {
		s.wait()
	}
	err := g.server.stop()
	for _, attached := range g.links {
		err = errors.Join(err, attached.Close())
	}
	return err
}
