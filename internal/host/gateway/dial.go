package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/address"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var (
	errUnresolved       = errors.New("the upstream's name does not resolve")
	errUnreachable      = errors.New("the upstream does not accept connections")
	errTooManyUpstreams = errors.New("the sandbox has too many connections to upstreams")
)

// A target is the addresses that have passed the check. Only locate makes one,
// and nothing else is dialled, so a name cannot be rebound in between.
type target struct {
	host      string
	addresses []netip.AddrPort
}

type lookup struct {
	addresses []netip.Addr
	expires   time.Time
}

// locate finds where a permitted host may be dialled. An error is the upstream's failure, not a refusal.
func (s *step) locate(ctx context.Context, u upstream, host string, port int) (target, *capability.Denial, error) {
	if u.invalid != nil {
		return target{}, deny(CodeUpstreamInvalid, u.invalid.Error()), nil
	}
	filter := s.gateway.network.Load().filter
	if filter.Refuses(host) {
		return target{}, filtered(), nil
	}
	name := host
	if u.origin.host != "" {
		name = u.origin.host
	}
	addresses, err := s.resolve(ctx, name, u.origin.host != "" || u.private)
	if err != nil {
		return target{}, nil, err
	}
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !filter.Passes(host, a) })
	if len(addresses) == 0 {
		return target{}, filtered(), nil
	}
	var allowed []netip.AddrPort
	for _, a := range addresses {
		if u.private || address.Public(a) {
			allowed = append(allowed, netip.AddrPortFrom(a, uint16(port)))
		}
	}
	if len(allowed) == 0 {
		return target{}, deny(CodePrivateAddress, host+" is not on a public address, and the policy's upstreams do not allow that"), nil
	}
	return target{host, allowed}, nil, nil
}

// resolve lets the machine's search domains complete a dotted name only if the policy meant an inside one.
func (s *step) resolve(ctx context.Context, name string, search bool) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{literal}, nil
	}
	if !search && strings.Contains(name, ".") {
		name += "."
	}
	var cached lookup
	if !s.whileOpen(func() { cached = s.lookups[name] }) {
		return nil, errStepEnded
	}
	if time.Now().Before(cached.expires) {
		return cached.addresses, nil
	}
	if err := s.gateway.config.Gate(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	addresses, err := s.gateway.config.Resolve(ctx, name)
	if err != nil || len(addresses) == 0 {
		return nil, errUnresolved
	}
	// IPv4 goes first: a broken IPv6 route is common, and slow to fail.
	addresses = slices.SortedStableFunc(slices.Values(addresses), func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	s.whileOpen(func() {
		if len(s.lookups) >= maxCachedLookups {
			clear(s.lookups)
		}
		s.lookups[name] = lookup{addresses: addresses, expires: time.Now().Add(lookupLifetime)}
	})
	return addresses, nil
}

// dial returns a connection that the step's end resets.
func (s *step) dial(ctx context.Context, t target) (*upstreamConn, error) {
	if !s.enter() {
		return nil, errStepEnded
	}
	defer s.leave()
	if err := s.gateway.config.Gate(ctx); err != nil {
		return nil, err
	}
	if !s.gateway.upstreamConnections.take() {
		return nil, errTooManyUpstreams
	}
	conn, err := s.connectToAny(ctx, t)
	if err != nil {
		s.gateway.upstreamConnections.give()
		return nil, err
	}
	conn.open, conn.closed = context.WithCancel(context.Background())
	if !s.hold(conn) {
		conn.closed()
		_ = conn.Conn.Close()
		s.gateway.upstreamConnections.give()
		return nil, errStepEnded
	}
	// Now that it is held, a later filter will find it. One that came during the dial has not.
	if s.gateway.network.Load().denies(conn.peer) {
		conn.Reset()
		return nil, errFiltered
	}
	return conn, nil
}

func (s *step) connectToAny(ctx context.Context, t target) (*upstreamConn, error) {
	deadline, failure := time.Now().Add(DialTimeout), errFiltered
	for i, address := range t.addresses {
		to := peer{t.host, address.Addr()}
		if s.gateway.network.Load().denies(to) {
			continue
		}
		failure = errUnreachable
		patience := time.Until(deadline)
		if i < len(t.addresses)-1 {
			patience = min(patience, nextAddressDelay)
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		conn, err := s.gateway.config.Dial(ctx, address)
		cancel()
		if err == nil {
			return &upstreamConn{Conn: conn, step: s, peer: to}, nil
		}
	}
	return nil, failure
}

type upstreamConn struct {
	net.Conn
	step     *step
	peer     peer
	released sync.Once
	open     context.Context
	closed   context.CancelFunc
}

func (c *upstreamConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.step.gateway.config.Gate(c.open) != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *upstreamConn) Write(data []byte) (int, error) {
	if c.step.gateway.config.Gate(c.open) != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func (c *upstreamConn) Close() error {
	c.closed()
	err := c.Conn.Close()
	c.released.Do(func() {
		c.step.gateway.upstreamConnections.give()
		c.step.release(c)
	})
	return err
}

func (c *upstreamConn) CloseWrite() error {
	if conn, ok := c.Conn.(halfCloser); ok {
		return conn.CloseWrite()
	}
	return c.Close()
}

// Reset keeps the kernel from delivering what it has buffered.
func (c *upstreamConn) Reset() {
	if conn, ok := c.Conn.(*net.TCPConn); ok {
		_ = conn.SetLinger(0)
	}
	_ = c.Close()
}

func systemResolve(ctx context.Context, host string) ([]netip.Addr, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	// The standard library returns some IPv4 answers in their mapped form.
	for i, a := range addresses {
		addresses[i] = a.Unmap()
	}
	return addresses, err
}

func systemDial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", address.String())
}
