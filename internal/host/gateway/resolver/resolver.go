// Package resolver is a guest's DNS server. It gives every host name a made-up
// address, and never asks anyone else.
package resolver

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// MaxNames bounds the table. An address is never reused: a process that had
// cached it could be steered to another host.
const MaxNames = 32768

const (
	ttlSeconds        = 3600
	streamIdleTimeout = 10 * time.Second
)

// Range holds the made-up addresses. Real services do not use the benchmarking range.
var Range = netip.MustParsePrefix("198.18.0.0/16")

// Reasons why a query gets no address.
var (
	ErrMalformed = errors.New("the DNS query is malformed")
	ErrBadName   = errors.New("the DNS query is not for a host name")
	ErrFull      = errors.New("the sandbox has looked up too many different names")
)

// A Resolver gives the nth name that it is asked for the nth address of Range,
// so the list of names is all of its state.
type Resolver struct {
	refused func(name string, reason error)

	mu      sync.RWMutex
	names   []string
	numbers map[string]uint16
}

// New returns a resolver that reports each query that it refuses, before answering it.
func New(refused func(name string, reason error)) *Resolver {
	return &Resolver{refused: refused, numbers: map[string]uint16{}}
}

// Names returns the resolver's state. Asking a new one for each in turn restores it.
func (r *Resolver) Names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.names)
}

// Name returns the canonical host that an address stands for.
func (r *Resolver) Name(address netip.Addr) (string, bool) {
	if !Range.Contains(address) {
		return "", false
	}
	number := int(binary.BigEndian.Uint16(address.AsSlice()[2:]))
	r.mu.RLock()
	defer r.mu.RUnlock()
	if number < 1 || number > len(r.names) {
		return "", false
	}
	return r.names[number-1], true
}

// Address returns the address that stands for a name.
func (r *Resolver) Address(name string) (netip.Addr, error) {
	host, err := capability.CanonicalHost(name)
	if err != nil {
		return netip.Addr{}, ErrBadName
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return netip.Addr{}, ErrBadName
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	number, known := r.numbers[host]
	if !known {
		if len(r.names) >= MaxNames {
			return netip.Addr{}, ErrFull
		}
		r.names = append(r.names, host)
		number = uint16(len(r.names))
		r.numbers[host] = number
	}
	address := Range.Addr().As4()
	binary.BigEndian.PutUint16(address[2:], number)
	return netip.AddrFrom4(address), nil
}

// Answer returns the reply to one message, or nil if it deserves none.
func (r *Resolver) Answer(message []byte) []byte {
	var query dns.Msg
	if err := query.Unpack(message); err != nil || query.Response {
		r.refused("", ErrMalformed)
		return nil
	}
	reply := new(dns.Msg).SetReply(&query)
	reply.RecursionAvailable = true
	reply.Compress = true // The longest name then fits a 512-byte datagram.
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		r.refused("", ErrMalformed)
		reply.Rcode = dns.RcodeFormatError
	} else if question := query.Question[0]; question.Qtype == dns.TypeA && question.Qclass == dns.ClassINET {
		reply.Answer, reply.Rcode = r.lookUp(question.Name)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (r *Resolver) lookUp(name string) (answer []dns.RR, rcode int) {
	address, err := r.Address(name)
	if err != nil {
		r.refused(name, err)
		if errors.Is(err, ErrFull) {
			return nil, dns.RcodeServerFailure
		}
		return nil, dns.RcodeNameError
	}
	header := dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttlSeconds}
	return []dns.RR{&dns.A{Hdr: header, A: address.AsSlice()}}, dns.RcodeSuccess
}

// ServeStream answers queries over TCP until the client leaves, idles or sends garbage.
func (r *Resolver) ServeStream(conn net.Conn) {
	for conn.SetDeadline(time.Now().Add(streamIdleTimeout)) == nil {
		var length uint16
		if binary.Read(conn, binary.BigEndian, &length) != nil {
			return
		}
		message := make([]byte, length)
		if _, err := io.ReadFull(conn, message); err != nil {
			r.refused("", ErrMalformed)
			return
		}
		reply := r.Answer(message)
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}
