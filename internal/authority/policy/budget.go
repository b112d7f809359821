package policy

import (
	"cmp"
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

// Budget limits what a run spends.
type Budget struct {
	// MaxTTL is the longest that a step may ask for. Zero means left out.
	MaxTTL Duration `json:"max_ttl,omitzero"`
}

func (b Budget) withDefaults() Budget {
	b.MaxTTL = cmp.Or(b.MaxTTL, Duration(DefaultTTL))
	return b
}

func decodeBudget(n *document.Node) Budget {
	n.OnlyFields([]string{"max_ttl"}, "steps", "requests", "bytes_out", "escalations", "sums")
	var budget Budget
	if ttl := n.Get("max_ttl"); ttl.Given() {
		var err error
		if budget.MaxTTL, err = parseDuration(ttl.Text()); err != nil {
			ttl.Failf("%v", err)
		}
	}
	return budget
}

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
