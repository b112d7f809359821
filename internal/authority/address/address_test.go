package address_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/address"
)

func TestPublic(t *testing.T) {
	const public = `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0
		172.15.255.255 172.32.0.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2a00::1`
	for _, text := range strings.Fields(public) {
		if !address.Public(netip.MustParseAddr(text)) {
			t.Errorf("%s should be public", text)
		}
	}
}

func TestNotPublic(t *testing.T) {
	for kind, texts := range map[string]string{
		"unspecified":   "0.0.0.0 0.1.2.3 ::",
		"loopback":      "127.0.0.1 127.255.255.255 ::1",
		"private":       "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 fc00::1 fdff::1 fec0::1",
		"shared":        "100.64.0.0 100.127.255.255",
		"local":         "169.254.0.1 169.254.255.255 168.63.129.16 fe80::1 fe80::1%eth0 2a00::1%eth0",
		"multicast":     "224.0.0.1 239.255.255.255 ff02::1",
		"reserved":      "192.0.0.1 192.88.99.1 240.0.0.1 255.255.255.255 100::1 3ffe::1 5f00::1",
		"documentation": "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1",
		"benchmarking":  "198.18.0.0 198.19.255.255 2001:2::1",
		"wrapped IPv4": `::ffff:127.0.0.1 ::ffff:11.0.0.1 ::11.0.0.1 ::ffff:0:11.0.0.1 64:ff9b::11.0.0.1 64:ff9b:1::1
			2002:7f00:1:: 2001:0:b00:1::1 2a00::5efe:10.0.0.1 2a00::200:5efe:11.0.0.1`,
	} {
		for _, text := range strings.Fields(texts) {
			if address.Public(netip.MustParseAddr(text)) {
				t.Errorf("%s is %s, not public", text, kind)
			}
		}
	}
	if address.Public(netip.Addr{}) {
		t.Error("the zero address is public")
	}
}
