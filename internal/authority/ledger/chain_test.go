package ledger_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

var (
	key  = signing.KeyFromSeed([32]byte{1})
	keys = signing.KeySet{key.ID: key.Public()}
	now  = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
)

// export returns the lines of a use of each path, and then their head.
func export(t testing.TB, key signing.Key, paths ...string) (lines []string) {
	t.Helper()
	keep := func(line []byte, err error) {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line))
	}
	var tip ledger.Tip
	for _, path := range paths {
		keep(tip.Append(ledger.Entry{Kind: ledger.Use, Time: now, Action: ledger.Action{Path: path}}))
	}
	keep(ledger.SignHead(key, "run", tip, now.Add(time.Millisecond)))
	return lines
}

func TestC10AWholeExportVerifiesHoweverItsLinesEnd(t *testing.T) {
	lines := export(t, key, "/a", "/b", strings.Repeat("/long", 20_000))
	for name, text := range map[string]string{
		"LF": strings.Join(lines, "\n") + "\n", "CRLF": strings.Join(lines, "\r\n") + "\r\n",
		"no last newline": strings.Join(lines, "\n"), "blank lines": strings.Join(lines, "\n\n") + "\n\n",
	} {
		if got, err := ledger.Verify(strings.NewReader(text), keys); err != nil || got != (ledger.Verified{Run: "run", Entries: 3, SignedAt: now}) {
			t.Errorf("%s: got %+v and %v", name, got, err)
		}
	}
}

func TestC10AnyChangeToAnExportIsFound(t *testing.T) {
	good, rewritten := export(t, key, "/a", "/b", "/c"), export(t, key, "/a", "/x", "/c")
	a, b, c, head := good[0], good[1], good[2], good[3]
	edit := func(line, from, to string) string { return strings.Replace(line, from, to, 1) }
	// withGoodSignature gives another chain's head the signature of this one's.
	withGoodSignature := func(lines []string) []string {
		var own, other ledger.Entry
		last := len(lines) - 1
		if json.Unmarshal([]byte(head), &own) != nil || json.Unmarshal([]byte(lines[last]), &other) != nil {
			t.Fatal("a head is not JSON")
		}
		return append(lines[:last:last], edit(lines[last], other.Signature, own.Signature))
	}
	for name, test := range map[string]struct {
		lines []string
		want  string
	}{
		"edited":                   {[]string{a, edit(b, "/b", "/x"), c, head}, "line 3: the chain breaks"},
		"the last edited":          {[]string{a, b, edit(c, "/c", "/x"), head}, "line 4: the chain breaks"},
		"removed":                  {[]string{a, c, head}, "line 2: entry 3 stands where 2 belongs"},
		"the first removed":        {[]string{b, c, head}, "line 1: entry 2 stands where 1 belongs"},
		"the last removed":         {[]string{a, b, head}, "line 3: entry 4 stands where 3 belongs"},
		"reordered":                {[]string{a, c, b, head}, "removed or reordered"},
		"appended":                 {[]string{a, b, c, head, export(t, key, "/a", "/b", "/c", "/d")[3]}, "line 5: an entry follows the signed head"},
		"cut off in a line":        {[]string{a, b, c[:len(c)/2]}, "line 3: not a ledger entry"},
		"no head":                  {[]string{a, b, c}, "lacks its signed head"},
		"empty":                    {nil, "lacks its signed head"},
		"another key":              {export(t, signing.KeyFromSeed([32]byte{2}), "/a", "/b", "/c"), "signature is bad"},
		"edited and hashed again":  {withGoodSignature(rewritten), "signed for other entries"},
		"cut and hashed again":     {withGoodSignature(export(t, key, "/a", "/b")), "signed for other entries"},
		"the head's run":           {[]string{a, b, c, edit(head, `"run":"run"`, `"run":"other"`)}, "signed for other entries"},
		"the head's time":          {[]string{a, b, c, edit(head, "2026-", "2027-")}, "signed for other entries"},
		"a field more in the head": {[]string{a, b, c, edit(head, `"run":`, `"by":"alice","run":`)}, "line 4: the head was edited"},
		"a second run in the head": {[]string{a, b, c, edit(head, `"run":"run"`, `"run":"other","RUN":"run"`)}, "line 4: the head was edited"},
		"the head's version":       {[]string{a, b, c, edit(head, `"version":1`, `"version":2`)}, "line 4: the head was edited"},
		"the head's zone":          {[]string{a, b, c, edit(head, "03:04:05Z", "04:04:05+01:00")}, "line 4: the head was edited"},
		"a break in the signature": {[]string{a, b, c, edit(head, `"}`, `\n"}`)}, "signature is bad"},
		"an endless line":          {[]string{a, b, c, head, strings.Repeat(" ", ledger.MaxLine+1)}, "too long"},
	} {
		got, err := ledger.Verify(strings.NewReader(strings.Join(test.lines, "\n")), keys)
		if err == nil || !strings.Contains(err.Error(), test.want) || got != (ledger.Verified{}) {
			t.Errorf("%s: got %+v and %v, want %q", name, got, err, test.want)
		}
	}
}

func TestC10AHostCanRecordOnlyUsesAndDenials(t *testing.T) {
	for kind, want := range map[ledger.Kind]bool{
		ledger.Use: true, ledger.Denial: true, ledger.Throttled: true,
		ledger.StepGranted: false, ledger.ExecutionEnded: false, ledger.Gap: false, ledger.Head: false, "": false,
	} {
		if entry, allowed := (ledger.Observation{Kind: kind}).Entry("box"); allowed != want || entry.Sandbox != "box" {
			t.Errorf("%q: got %+v and %t", kind, entry, allowed)
		}
	}
}

// FuzzVerify checks that whatever verifies has exactly the entries that were signed.
func FuzzVerify(f *testing.F) {
	good := export(f, key, "/a", "/b")
	f.Add(strings.Join(good, "\n"))
	f.Add(strings.Join(good, "\r\n\n"))
	f.Add(strings.Join(good[1:], "\n"))
	f.Add(`{"seq":1,"kind":"head"}`)
	f.Fuzz(func(t *testing.T, text string) {
		verified, err := ledger.Verify(strings.NewReader(text), keys)
		if err != nil {
			return
		}
		var lines []string
		for line := range strings.SplitSeq(text, "\n") {
			if line = strings.TrimSuffix(line, "\r"); line != "" {
				lines = append(lines, line)
			}
		}
		if !slices.Equal(lines, good) || verified.Run != "run" || verified.Entries != 2 || !verified.SignedAt.Equal(now) {
			t.Fatalf("%q verified as %+v", text, verified)
		}
	})
}
