// Package address tells addresses on the public internet from all others.
package address

import (
	"net/netip"
	"slices"
)

// globalUnicast is the only part of IPv6 that is allocated to the internet.
// Outside it lie loopback, link-local, unique-local and multicast addresses, and
// the mapped, compatible and NAT64 forms of IPv4.
var globalUnicast = netip.MustParsePrefix("2000::/3")

var special = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this network
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent, local to each machine
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("224.0.0.0/4"),      // multicast
	netip.MustParsePrefix("240.0.0.0/4"),      // reserved, and broadcast
	netip.MustParsePrefix("2001::/23"),        // protocol assignments: Teredo, benchmarking, ORCHID
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4
	netip.MustParsePrefix("3ffe::/16"),        // 6bone
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// Public reports whether a is an ordinary unicast address on the internet. An
// IPv4 address wrapped in IPv6 is never public, whatever it wraps.
func Public(a netip.Addr) bool {
	// No prefix contains the zero address or one with a zone.
	if !a.Is4() && (!globalUnicast.Contains(a) || isISATAP(a)) {
		return false
	}
	return !slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(a) })
}

// isISATAP reports whether a's interface identifier wraps an IPv4 address (RFC 5214).
func isISATAP(a netip.Addr) bool {
	const universalAndGroupBits = 0x03
	b := a.As16()
	return b[8]&^universalAndGroupBits == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe
}
