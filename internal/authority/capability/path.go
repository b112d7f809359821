package capability

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxPathBytes    = 8192
	maxPathSegments = 256
	maxDecodings    = 3
)

// Path is a request's path that passed ParsePath. The zero Path is never allowed.
type Path struct {
	escaped string
	strict  strictReadings
}

// reading is one way to divide a path or a pattern into decoded segments.
type reading struct {
	segments      []string
	trailingSlash bool
}

// strictReadings are the two that a grant must permit: an encoded slash as part
// of its segment, and as a separator.
type strictReadings [2]reading

const (
	wholeReading = iota
	splitReading
)

// ParsePath reads a path as it is on the wire, without its query. It refuses
// what an upstream might resolve to another place than the rules see.
func ParsePath(escaped string) (Path, error) {
	if strings.ContainsAny(escaped, " ?#") {
		return Path{}, errors.New("path has an unescaped space, ? or #")
	}
	whole, err := readEscaped(escaped)
	if err != nil {
		return Path{}, err
	}
	return Path{escaped: escaped, strict: whole.strictReadings()}, nil
}

// String returns the path as it was written, which is what to forward.
func (p Path) String() string { return p.escaped }

// readEscaped validates a path or a pattern, and decodes each segment once.
func readEscaped(escaped string) (reading, error) {
	if !strings.HasPrefix(escaped, "/") {
		return reading{}, errors.New("path must start with /")
	}
	if len(escaped) > maxPathBytes {
		return reading{}, fmt.Errorf("path is longer than %d bytes", maxPathBytes)
	}
	decoded, err := url.PathUnescape(escaped)
	if err != nil {
		return reading{}, errors.New("path has a bad percent escape: write a literal % as %25")
	}
	if !utf8.ValidString(escaped) || !utf8.ValidString(decoded) {
		return reading{}, errors.New("path is not valid UTF-8")
	}
	if err := checkEveryDecoding(decoded); err != nil {
		return reading{}, err
	}
	whole := divide(escaped)
	for i, segment := range whole.segments {
		whole.segments[i] = decodeLeniently(segment)
	}
	return whole, nil
}

// divide splits text that starts with a slash.
func divide(path string) reading {
	segments := strings.Split(path, "/")[1:]
	if last := len(segments) - 1; segments[last] == "" {
		return reading{segments: segments[:last], trailingSlash: true}
	}
	return reading{segments: segments}
}

func (r reading) strictReadings() strictReadings {
	split := divide("/" + strings.Join(r.segments, "/"))
	split.trailingSlash = split.trailingSlash || r.trailingSlash
	return strictReadings{wholeReading: r, splitReading: split}
}

// checkEveryDecoding allows for a chain of servers that each decode the path.
func checkEveryDecoding(decoded string) error {
	for range maxDecodings {
		if err := checkDecoded(decoded); err != nil {
			return err
		}
		again := decodeLeniently(decoded)
		if again == decoded {
			return nil
		}
		decoded = again
	}
	return fmt.Errorf("path is percent-encoded more than %d times over", maxDecodings)
}

func checkDecoded(path string) error {
	switch {
	case strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return errors.New("path has a control character")
	case strings.Contains(path, `\`):
		return errors.New("path has a backslash")
	case hasOverlongUTF8(path):
		return errors.New("path has overlong UTF-8")
	}
	segments := divide(path).segments
	if len(segments) > maxPathSegments {
		return fmt.Errorf("path has more than %d segments", maxPathSegments)
	}
	for _, segment := range segments {
		name := withoutParameters(segment)
		if name == "" {
			return errors.New("path has an empty segment")
		}
		if end := strings.IndexAny(name, "?#"); end >= 0 {
			name = name[:end]
		}
		// Windows drops a name's trailing spaces.
		if name = strings.TrimRight(name, " "); name == "." || name == ".." {
			return errors.New("path has a dot segment")
		}
	}
	return nil
}

// hasOverlongUTF8 finds the long spellings of characters such as . and /.
// Other invalid bytes may stand: "100%25accurate" decodes twice to one.
func hasOverlongUTF8(s string) bool {
	for i := 0; i+1 < len(s); i++ {
		lead, next := s[i], s[i+1]
		if lead == 0xc0 || lead == 0xc1 || next == 0x80 && slices.Contains([]byte{0xe0, 0xf0, 0xf8, 0xfc}, lead) {
			return true
		}
	}
	return false
}

// decodeLeniently decodes percent escapes, and keeps a % that starts none.
func decodeLeniently(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	decoded := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		b := s[i]
		if b == '%' && i+2 < len(s) {
			if value, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				b = byte(value)
				i += 2
			}
		}
		decoded = append(decoded, b)
	}
	return string(decoded)
}

func withoutParameters(segment string) string {
	name, _, _ := strings.Cut(segment, ";")
	return name
}
