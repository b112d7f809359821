package cli

import "testing"

func TestParseMegabytes(t *testing.T) {
	for text, want := range map[string]int64{
		"512": 512, "512m": 512, "512MB": 512, "512 MiB": 512, "1.5G": 1536, "2048k": 2,
		"": 0, "0": 0, "-1G": 0, "512b": 0, "10k": 0, "1,5G": 0, "lots": 0, "NaN": 0, "99999999999999999999G": 0,
	} {
		if got, err := parseMegabytes(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseSeconds(t *testing.T) {
	for text, want := range map[string]int{"30": 30, "1.5m": 90, "2h": 7200, "0": 0, "-5s": 0, "500ms": 0, "1.5": 0, "inf": 0, "": 0} {
		if got, err := parseSeconds(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParsePlace(t *testing.T) {
	for text, want := range map[string]place{
		"box:/a:b": {"box", "/a:b"}, "./a:b": {"", "./a:b"}, "-": {"", "-"}, "box:notes": {"box", "notes"}, ":/a": {}, "box:": {}, "": {},
	} {
		if got, err := parsePlace(text); got != want || (err != nil) != (want == place{}) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestShellWord(t *testing.T) {
	for text, want := range map[string]string{"/a/admin.key": "/a/admin.key", "/it's $x/k": `'/it'\''s $x/k'`, "http://[::1]:1": "'http://[::1]:1'"} {
		if got := shellWord(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
