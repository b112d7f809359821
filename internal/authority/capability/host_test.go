package capability_test

import (
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var canonicalHosts = map[string]string{
	"API.Test.":        "api.test",
	"_srv.a-b.test":    "_srv.a-b.test",
	"1password.com":    "1password.com",
	"192.0.2.1.":       "192.0.2.1",
	"[2001:DB8:0::1]":  "2001:db8::1",
	"::ffff:192.0.2.1": "192.0.2.1",
}

var badHosts = []string{
	"", ".", "a..test", "api.test..", "api.test\x00.evil.test", "api .test", "api.test:443", "a/b", "user@a", "*", "*.test",
	"0x7f.1", "2130706433", "0X7F000001", "127.1", "0177.0.0.1", "a.0x", "[192.0.2.1]", "fe80::1%eth0", "bücher.test", "\u212a.test",
	strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "a",
}

func TestCanonicalHost(t *testing.T) {
	for raw, want := range canonicalHosts {
		if got, err := capability.CanonicalHost(raw); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", raw, got, err, want)
		}
	}
	for _, raw := range badHosts {
		if got, err := capability.CanonicalHost(raw); err == nil {
			t.Errorf("%q: accepted as %q", raw, got)
		}
	}
}

func TestMatchHost(t *testing.T) {
	for _, test := range []struct {
		pattern, host string
		want          bool
	}{
		{"api.test", "api.test", true},
		{"api.test", "evilapi.test", false},
		{"api.test", "api.test.evil.test", false},
		{"api.test", "*.api.test", false},
		{"*.api.test", "a.b.api.test", true},
		{"*.api.test", "*.b.api.test", true},
		{"*.api.test", "api.test", false},
		{"*.api.test", "evilapi.test", false},
		{"*.api.test", "*", false},
		{"*", "192.0.2.1", true},
		{"", "", false},
	} {
		if got := capability.MatchHost(test.pattern, test.host); got != test.want {
			t.Errorf("MatchHost(%q, %q) = %v", test.pattern, test.host, got)
		}
	}
}

func FuzzCanonicalHost(f *testing.F) {
	for raw := range canonicalHosts {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		host, err := capability.CanonicalHost(raw)
		if err != nil {
			return
		}
		again, err := capability.CanonicalHost(strings.ToUpper(host))
		if again != host || err != nil || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "" {
			t.Errorf("%q became %q, then %q, %v", raw, host, again, err)
		}
	})
}
