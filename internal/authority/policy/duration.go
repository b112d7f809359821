package policy

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

const (
	// DefaultTTL is max_ttl when a policy leaves it out, and the most that a step
	// gets when it names no TTL.
	DefaultTTL = time.Minute

	shortestTTL = time.Millisecond
	longestTTL  = 24 * time.Hour
)

// Duration is a TTL. It is written as text such as "5m0s", and read from that
// or from a number of seconds.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := parseDuration(strings.Trim(string(data), `"`))
	if err == nil {
		*d = parsed
	}
	return err
}

func parseDuration(text string) (Duration, error) {
	withUnit := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		withUnit += "s"
	}
	parsed, err := time.ParseDuration(withUnit)
	if err != nil || parsed < shortestTTL || parsed > longestTTL {
		return 0, fmt.Errorf("%.40q is not a duration from 1ms to 24h: write 90s, 5m or a number of seconds", text)
	}
	return Duration(parsed), nil
}

// decodeDuration returns 0 if the node is absent.
func decodeDuration(n *document.Node) Duration {
	if !n.Given() {
		return 0
	}
	duration, err := parseDuration(n.Text())
	if err != nil {
		n.Failf("%v", err)
	}
	return duration
}
