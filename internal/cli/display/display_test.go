package display

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 名 \ �`:     `plain "é" 名 \ �`,
		"a\x1b[2Jb\r\n\t":     `a\x1b[2Jb\r\n\t`,
		"\u009b\x9b\x7f":      `\u009b\x9b\x7f`,
		"\u202efdp.exe\u2028": `\u202efdp.exe\u2028`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCellsCannotMakeColumnsOrRows(t *testing.T) {
	var out strings.Builder
	To(&out).Table([][]string{{"NAME", "STATE"}, {"a\tb\nc", "open"}, {"d", ""}})
	if want := "NAME     STATE\n" + `a\tb\nc` + "  open\nd\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func FuzzOutputStaysText(f *testing.F) {
	f.Add("\x1b]0;title\a\u009b\u202e\u2066\x7f\xff<&>\n")
	f.Fuzz(func(t *testing.T, text string) {
		var line, encoded strings.Builder
		To(&line).Linef("%s", text)
		To(&encoded).JSON(text)
		for _, out := range []string{line.String(), encoded.String()} {
			if !utf8.ValidString(out) || strings.ContainsFunc(strings.TrimSuffix(out, "\n"), isUnsafe) {
				t.Errorf("%q came out as %q", text, out)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("JSON changed %q to %q: %v", text, decoded, err)
		}
	})
}

func TestWrappedTextStaysBehindItsMargin(t *testing.T) {
	var out strings.Builder
	To(&out).Wrapped("> ", "| ", "abcd\n世界世界", 8)
	if want := "> abcd\\\n| n世界\n| 世界\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
