package capability

import (
	"fmt"
	"net/netip"
	"strings"
)

const (
	anyHost       = "*"
	maxHostBytes  = 253
	maxLabelBytes = 63
)

// CanonicalHost returns the one spelling of a concrete host, given without a
// port: a lower-case ASCII name with no trailing dot, or an IP address with no
// brackets. An IPv4 address wrapped in IPv6 is unwrapped.
func CanonicalHost(raw string) (string, error) {
	name := strings.TrimSuffix(raw, ".")
	if address, ok := parseAddress(name); ok {
		return address.Unmap().String(), nil
	}
	if strings.ContainsAny(name, ":/") {
		return "", fmt.Errorf("%.80q is not a host: write the name alone, with no scheme, port or path", raw)
	}
	if len(name) > maxHostBytes {
		return "", fmt.Errorf("a host name is at most %d bytes", maxHostBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if !isWord(label, maxLabelBytes) {
			return "", fmt.Errorf("%.80q is not a host: each label is 1 to %d ASCII letters, digits, - or _ "+
				"(write an international name in its xn-- form)", raw, maxLabelBytes)
		}
	}
	name = strings.ToLower(name)
	if isNumber(name[strings.LastIndexByte(name, '.')+1:]) {
		return "", fmt.Errorf("%.80q could be read as an IP address: write one as four decimal numbers", raw)
	}
	return name, nil
}

func parseAddress(text string) (netip.Addr, bool) {
	bracketed := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
	if bracketed {
		text = text[1 : len(text)-1]
	}
	address, err := netip.ParseAddr(text)
	return address, err == nil && address.Zone() == "" && (!bracketed || address.Is6())
}

// isNumber reports whether inet_aton would read the label as a number.
func isNumber(label string) bool {
	if digits, isHex := strings.CutPrefix(label, "0x"); isHex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func canonicalHostPattern(raw string) (string, error) {
	if raw == anyHost {
		return raw, nil
	}
	name, isSuffix := strings.CutPrefix(raw, "*.")
	if strings.Contains(name, "*") {
		return "", fmt.Errorf("%.80q: a wildcard is either * alone or a leading *. as in *.example.com", raw)
	}
	host, err := CanonicalHost(name)
	if err != nil || !isSuffix {
		return host, err
	}
	if _, isAddress := parseAddress(host); isAddress {
		return "", fmt.Errorf("%.80q: an IP address has no subdomains", raw)
	}
	return "*." + host, nil
}

// MatchHost reports whether a canonical pattern (a host, *.suffix or *) matches
// a canonical host. *.suffix matches at any depth, but not the bare suffix.
// Given a pattern as host, it reports whether the first contains the second.
func MatchHost(pattern, host string) bool {
	if strings.HasPrefix(pattern, "*.") {
		return strings.HasSuffix(host, pattern[1:])
	}
	return host != "" && (pattern == anyHost || pattern == host)
}
