//go:build linux

package tree

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
)

func TestC3OnlyTheConnectionsOwnSocketsMatch(t *testing.T) {
	source, destination := netip.MustParseAddrPort("192.0.2.2:40000"), netip.MustParseAddrPort("198.51.100.7:443")
	// As a little-endian kernel prints them.
	const (
		from, to, nobody     = "020200C0:9C40", "076433C6:01BB", "00000000:0000"
		mapped               = "0000000000000000FFFF0000"
		open, synSent, waits = "01", "02", "0A"
		heading              = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
	)
	row := func(local, remote, state string, inode int) string {
		return fmt.Sprintf("   0: %s %s %s 00000000:00000000 00:00000000 00000000  1000        0 %d 1 0 0 0\n", local, remote, state, inode)
	}
	found := []string{"socket:[5]"}
	for name, test := range map[string]struct {
		rows string
		want []string
	}{
		"established":            {row(from, to, open, 5), found},
		"dual-stack":             {row(mapped+from, mapped+to, open, 5), found},
		"connecting":             {row(from, nobody, synSent, 5), found},
		"two candidates":         {row(from, to, open, 5) + row(from, nobody, synSent, 6), []string{"socket:[5]", "socket:[6]"}},
		"listening on the port":  {row(from, nobody, waits, 5), nil},
		"connecting elsewhere":   {row(from, "086433C6:01BB", synSent, 5), nil},
		"another source port":    {row("020200C0:9C41", to, open, 5), nil},
		"another source address": {row("0100007F:9C40", to, open, 5), nil},
		"another peer port":      {row(from, "076433C6:0050", open, 5), nil},
		"the other direction":    {row(to, from, open, 5), nil},
		"held by no process":     {row(from, to, open, 0), nil},
		"a short line":           {"   0: " + from + " " + to + "\n\n", nil},
	} {
		if got := matchingSockets(heading+test.rows, source, destination); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
