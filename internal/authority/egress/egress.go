// Package egress is a sandbox's own cut of where it may connect. It only ever takes from what is granted.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// MaxEntries bounds each list.
const MaxEntries = 256

// Filter lets a destination through if Allow has it, or Deny does not. Its zero value cuts nothing.
type Filter struct {
	// Names are hosts and *.suffix patterns that are let through, whatever their addresses.
	Names []string       `json:"names,omitempty"`
	Allow []netip.Prefix `json:"allow,omitempty"`
	Deny  []netip.Prefix `json:"deny,omitempty"`
}

// Parse reads addresses, ranges and, among those allowed, names. Denying all of IPv4 denies all of IPv6 too.
func Parse(allow, deny []string) (f Filter, err error) {
	if len(allow) > MaxEntries || len(deny) > MaxEntries {
		return Filter{}, fmt.Errorf("a list of destinations has at most %d", MaxEntries)
	}
	for _, text := range deny {
		prefix, ok := parsePrefix(text)
		if !ok {
			return Filter{}, fmt.Errorf("%.80q is not an address or a range, and only those can be denied", text)
		}
		if f.Deny = append(f.Deny, prefix); prefix.Bits() == 0 && prefix.Addr().Is4() {
			f.Deny = append(f.Deny, netip.PrefixFrom(netip.IPv6Unspecified(), 0))
		}
	}
	for _, text := range allow {
		if prefix, ok := parsePrefix(text); ok {
			f.Allow = append(f.Allow, prefix)
			continue
		}
		name, err := Pattern(text)
		if err != nil {
			return Filter{}, err
		}
		f.Names = append(f.Names, name)
	}
	if len(f.Names) > 0 && !f.DeniesAll() {
		return Filter{}, errors.New("allowing names restricts nothing unless 0.0.0.0/0 is denied")
	}
	return f, nil
}

// Pattern returns the canonical form of a host, *.suffix or *.
func Pattern(text string) (string, error) {
	c, err := capability.Capability{Type: capability.TCP, Host: strings.TrimSpace(text), Ports: capability.Ports{capability.AnyPort}}.Canonical()
	if err != nil {
		return "", fmt.Errorf("%.80q is not an address, a range or a name", text)
	}
	return c.Host, nil
}

func parsePrefix(text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	// Addresses are judged unwrapped, so a wrapped range would match none.
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		const wrapperBits = 96
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-wrapperBits)
	}
	return prefix, err == nil
}

// DeniesAll reports whether only what is allowed passes.
func (f Filter) DeniesAll() bool {
	return slices.ContainsFunc(f.Deny, func(p netip.Prefix) bool { return p.Bits() == 0 && p.Addr().Is4() })
}

// Passes judges a connection to a canonical host, at the address that is really dialled.
// That differs from a host which is itself an address only behind an origin, and then either can deny.
func (f Filter) Passes(host string, address netip.Addr) bool {
	return f.allowsHost(host) || !f.Refuses(host) && (has(f.Allow, address) || !has(f.Deny, address))
}

// Refuses reports whether a host passes at no address, so that its name need not leave in a lookup.
func (f Filter) Refuses(host string) bool {
	if f.allowsHost(host) {
		return false
	}
	if literal, err := netip.ParseAddr(host); err == nil {
		return has(f.Deny, literal)
	}
	return len(f.Allow) == 0 && f.DeniesAll()
}

func (f Filter) allowsHost(host string) bool {
	literal, err := netip.ParseAddr(host)
	return err == nil && has(f.Allow, literal) ||
		slices.ContainsFunc(f.Names, func(pattern string) bool { return capability.MatchHost(pattern, host) })
}

func has(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address.Unmap().WithZone("")) })
}
