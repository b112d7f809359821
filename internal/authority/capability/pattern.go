package capability

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// In a parsed pattern the wildcards are control characters, which no path can
// hold, so they cannot be confused with a literal asterisk.
const (
	oneSegment  = "\x01"
	anySegments = "\x02"
)

const (
	anyPath            = "/**"
	maxPatternBytes    = 1024
	maxPatternSegments = 32
)

// parsePattern reads a path pattern. A literal encoded slash in it has the same
// two readings as in a request, so naming one grants the request that has it.
func parsePattern(text string) (strictReadings, error) {
	if strings.ContainsAny(text, "?#") {
		return strictReadings{}, errors.New("a path has no query or fragment: end it with /** to take any query")
	}
	whole, err := readEscaped(text)
	if err != nil {
		return strictReadings{}, err
	}
	for i, written := range divide(text).segments {
		switch {
		case written == "*":
			whole.segments[i] = oneSegment
		case written == "**":
			whole.segments[i] = anySegments
		case strings.Contains(written, "*"):
			return strictReadings{}, errors.New("a wildcard must be a whole segment, * or **: write a literal * as %2A")
		}
	}
	whole.segments = slices.CompactFunc(whole.segments, func(a, b string) bool { return a == anySegments && b == anySegments })
	if !whole.fitsPattern() {
		return strictReadings{}, fmt.Errorf("a path pattern is at most %d segments and %d bytes", maxPatternSegments, maxPatternBytes)
	}
	return whole.strictReadings(), nil
}

func canonicalPattern(text string) (string, error) {
	pattern, err := parsePattern(text)
	if err != nil {
		return "", fmt.Errorf("%.80q: %w", text, err)
	}
	return pattern[wholeReading].patternText(), nil
}

func (r reading) fitsPattern() bool {
	// Slashes are counted under every layer of encoding, since forbid splits at them all.
	slashes := strings.Count(fullyDecoded(strings.Join(r.segments, "/")), "/")
	return slashes < maxPatternSegments && len(r.patternText()) <= maxPatternBytes
}

func fullyDecoded(s string) string {
	for range maxDecodings {
		s = decodeLeniently(s)
	}
	return s
}

// patternText is the canonical spelling: printable ASCII without spaces.
func (r reading) patternText() string {
	var text strings.Builder
	for _, segment := range r.segments {
		text.WriteByte('/')
		for _, b := range []byte(segment) {
			switch {
			case b == oneSegment[0]:
				text.WriteString("*")
			case b == anySegments[0]:
				text.WriteString("**")
			case isAlphanumeric(rune(b)) || strings.IndexByte("-._~!$&'()+,;=:@", b) >= 0:
				text.WriteByte(b)
			default:
				fmt.Fprintf(&text, "%%%02X", b)
			}
		}
	}
	if r.trailingSlash {
		text.WriteByte('/')
	}
	return text.String()
}

// narrowestPattern returns the narrowest pattern that permits the path.
func narrowestPattern(p Path, hasQuery bool) string {
	whole := p.strict[wholeReading]
	if !hasQuery && whole.fitsPattern() {
		return whole.patternText()
	}
	narrowest := anyPath
	for i := range whole.segments {
		prefix := reading{segments: append(slices.Clone(whole.segments[:i+1]), anySegments)}
		// A slash at the end of a segment would leave an empty one before the **.
		if !prefix.fitsPattern() || strings.HasSuffix(fullyDecoded(whole.segments[i]), "/") {
			break
		}
		narrowest = prefix.patternText()
	}
	return narrowest
}

// isOpen reports whether the pattern ends in **, and so takes any trailing
// slash and any query.
func (r reading) isOpen() bool {
	return !r.trailingSlash && len(r.segments) > 0 && r.segments[len(r.segments)-1] == anySegments
}

// takesEnding reports whether the pattern takes every ending that a path, or another pattern, has.
func (r reading) takesEnding(inner reading) bool {
	return r.isOpen() || !inner.isOpen() && r.trailingSlash == inner.trailingSlash
}

// positions is a set of places in a pattern's segments: bit i says that the
// first i of them can match the input so far.
type positions uint64

func startOf(pattern []string) positions { return positions(1).skipOptional(pattern) }

func (p positions) has(i int) bool { return p>>i&1 != 0 }

// skipOptional adds the places reached by letting ** match no segment.
func (p positions) skipOptional(pattern []string) positions {
	for i, segment := range pattern {
		if segment == anySegments && p.has(i) {
			p |= 1 << (i + 1)
		}
	}
	return p
}

func (p positions) advance(pattern []string, input string) positions {
	var next positions
	for i, segment := range pattern {
		switch {
		case !p.has(i):
		case segment == anySegments:
			next |= 1 << i
		case segment == oneSegment || segment == input:
			next |= 1 << (i + 1)
		}
	}
	return next.skipOptional(pattern)
}

func matchSegments(pattern, segments []string) bool {
	at := startOf(pattern)
	for _, segment := range segments {
		if at = at.advance(pattern, segment); at == 0 {
			return false
		}
	}
	return at.has(len(pattern))
}

// containsSegments reports whether outer matches all that inner does. The worst
// input for a wildcard of inner is a segment that equals no literal, so it is
// enough to follow every set of positions that such input can lead to.
func containsSegments(outer, inner []string, work *meter) bool {
	const noLiteral = ""
	reached := map[positions]bool{startOf(outer): true}
	for _, segment := range inner {
		next := make(map[positions]bool, len(reached))
		for at := range reached {
			if at == 0 {
				return false
			}
			if segment != anySegments {
				next[at.advance(outer, segment)] = true
				continue
			}
			for ; !next[at]; at = at.advance(outer, noLiteral) {
				next[at] = true
			}
		}
		if !work.spend(len(next) * (stateCost + len(outer))) {
			return false
		}
		reached = next
	}
	for at := range reached {
		if !at.has(len(outer)) {
			return false
		}
	}
	return true
}
