package egress_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/egress"
)

func TestFilter(t *testing.T) {
	const passes, deniedThere, refused = "passes", "denied at that address", "refused at any"
	for _, c := range []struct{ allow, deny, host, address, want string }{
		{"", "", "a.test", "11.0.0.1", passes},
		{"", "11.0.0.0/8", "a.test", "11.0.0.1", deniedThere},
		{"", "11.0.0.0/8", "a.test", "::ffff:11.0.0.1", deniedThere},
		{"", "::ffff:11.0.0.0/104", "a.test", "11.0.0.1", deniedThere},
		{"", "11.0.0.0/8", "a.test", "12.0.0.1", passes},
		{"11.0.0.1", "11.0.0.0/8", "a.test", "11.0.0.1", passes},
		{"", "0.0.0.0/0", "a.test", "11.0.0.1", refused},
		{"11.0.0.1", "0.0.0.0/0", "a.test", "2600::1", deniedThere},
		{"*.A.test", "0.0.0.0/0", "x.y.a.test", "11.0.0.1", passes},
		{"*.a.test", "0.0.0.0/0", "a.test", "11.0.0.1", refused},
		{"a.test", "0.0.0.0/0", "11.0.0.1", "11.0.0.1", refused},
		{"", "11.0.0.1", "11.0.0.1", "127.0.0.1", refused},
		{"", "127.0.0.1", "11.0.0.1", "127.0.0.1", deniedThere},
		{"11.0.0.1", "0.0.0.0/0", "11.0.0.1", "127.0.0.1", passes},
	} {
		f, err := egress.Parse(strings.Fields(c.allow), strings.Fields(c.deny))
		if err != nil || f.Passes(c.host, netip.MustParseAddr(c.address)) != (c.want == passes) || f.Refuses(c.host) != (c.want == refused) {
			t.Errorf("%+v does not hold (%v)", c, err)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range [][2]string{{"a.test", ""}, {"", "a.test"}, {"a.*.test", "0.0.0.0/0"}, {"", "11.0.0.0/33"}, {"", strings.Repeat("11.0.0.1 ", egress.MaxEntries+1)}} {
		if _, err := egress.Parse(strings.Fields(c[0]), strings.Fields(c[1])); err == nil {
			t.Errorf("%.40q is accepted", c)
		}
	}
}

func TestTheClosestHeadersAloneApply(t *testing.T) {
	headers := egress.Headers{"*.test": {"A": "wide", "B": "wide"}, "*.a.test": {"A": "near"}, "x.a.test": {"A": "exact"}, "y.a.test": nil}
	for host, want := range map[string]string{"a.test": "widewide", "z.z.a.test": "near", "x.a.test": "exact", "y.a.test": "", "test": ""} {
		if got := headers.For(host); got["A"]+got["B"] != want {
			t.Errorf("%s gets %v, want %s", host, got, want)
		}
	}
}
