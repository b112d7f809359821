package document_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/writ-sandbox/writ/internal/authority/document"
)

const limit = 1 << 20

// readNames reads documents of the form {names: [text, ...]}.
func readNames(text string) (string, error) {
	return document.Read([]byte(text), limit, func(root *document.Node) string {
		root.Required().OnlyFields([]string{"names"}, "later")
		var names []string
		for _, item := range root.Get("names").Items(3) {
			names = append(names, item.Text())
		}
		return strings.Join(names, "|")
	})
}

func TestSpellingsOfOneDocument(t *testing.T) {
	const clean, want = "names:\n  - a/b\n  - 😀\n  - 1.10\n", "a/b|😀|1.10"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"markers":          "# note\n---\n" + clean + "...\n",
		"trailing marker":  clean + "---\n",
		"null planned key": clean + "later:\n",
		"JSON with tabs":   "\ufeff{\r\n\t\"names\":\t[\"a/b\", \"😀\", 1.10]\r\n}",
		"JSON escapes":     `{"n\u0061mes": ["a\/b", "\ud83d\ude00", "1.10"]}`,
	} {
		if got, err := readNames(text); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestFaults(t *testing.T) {
	var manyKeys strings.Builder
	for i := range document.MaxKeys + 1 {
		fmt.Fprintf(&manyKeys, "k%d: 1\n", i)
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, test := range []struct{ name, text, want string }{
		{"empty", "# nothing\n", "line 1: the document is empty"},
		{"not a mapping", "- a", "line 1: must be a mapping"},
		{"duplicate in YAML", "names: []\r\n\r\n'names': []", "line 3: names: duplicate key, first given on line 1"},
		{"duplicate in JSON", "{\"names\": [],\n\"n\\u0061mes\": []}", "line 2: names: duplicate key"},
		{"unknown field", "names: []\nNames: []", "line 2: Names: unknown field; the fields here are names"},
		{"unknown null field", `{"other": null}`, "line 1: other: unknown field"},
		{"escape in a key", `{"\u001b[2J": 1}`, `line 1: "\x1b[2J": unknown field`},
		{"planned field", "later: 1", "line 1: later: is not supported in this version"},
		{"indented JSON", "{\n \"names\": [],\n \"other\": 1\n}", "line 3: other: unknown field"},
		{"not a list", "\nnames: a", "line 2: names: must be a list"},
		{"not a scalar", "{\"names\": [\n\"a\",\n{}]}", "line 3: names[1]: must be a single value"},
		{"long list", "names: [a, b, c, d]", "line 1: names: has 4 entries; the limit is 3"},
		{"second document", "names: []\n---\nnames: []", "line 2: a second YAML document"},
		{"alias", "names:\n- &x a\n- *x", "line 3: names[1]: YAML aliases are not supported"},
		{"unquoted wildcard", "names:\n- a\n- *.example.com\n- b", "line 3: YAML aliases are not supported; if this is a wildcard, quote it"},
		{"unknown anchor", "names:\n- a\n- *x\n- b", "line 3: YAML aliases are not supported"},
		{"tag", "names: [!!binary YQ==]", "line 1: names[0]: YAML tags are not supported"},
		{"list as key", "[a]: b", "line 1: a key must be a single value"},
		{"tab", "names:\n\t- a", "line 2: not valid YAML or JSON: a tab"},
		{"indentation", "names:\n  - a: 1\n  - a: 1\n   b: 2\n  - a: 1\n", "line 4: not valid YAML or JSON"},
		{"fence", "```yaml\nnames: []\n```\n", "line 1: a Markdown code fence"},
		{"fence after prose", "Here it is:\n\n```json\n{}\n```\n", "line 3: a Markdown code fence"},
		{"no-break indentation", "# a\u00a0b\nnames:\n\u00a0\u00a0- a", "line 3: a no-break space"},
		{"no-break space in JSON", "{\n\"names\":\u00a0[\"a\"]}", "line 2: a no-break space"},
		{"comment in JSON", "{\n // who\n \"names\": []\n}", "line 2: a // comment"},
		{"comment after a value", "{\"names\": [\"a //b\",\n\"c\"] // who\n}", "line 2: a // comment"},
		{"harmless leftovers", "names: [a\u00a0b, 'c // d']\nother: 1", "line 2: other: unknown field"},
		{"Latin-1", "names:\n- caf\xe9", "line 2: a control character or invalid UTF-8"},
		{"UTF-16 without a BOM", "n\x00a\x00", "line 1: a control character or invalid UTF-8"},
		{"too large", strings.Repeat(" ", limit+1), "line 1: the document is larger than 1024 KiB"},
		{"deep JSON", nested(document.MaxDepth + 2), "nested more than 16 levels"},
		{"deep YAML", strings.Repeat("- ", document.MaxDepth+1) + "a", "nested more than 16 levels"},
		{"only brackets", strings.Repeat("[", limit), "nested more than 16 levels"},
		{"only dashes", strings.Repeat("- ", limit/2), "nested more than 16 levels"},
		{"many keys", manyKeys.String(), "line 1001: more than 1000 keys"},
		{"long key", strings.Repeat("k", document.MaxKeyBytes+1) + ": 1", "a key is longer than 256 bytes"},
	} {
		_, err := readNames(test.text)
		if _, located := errors.AsType[*document.Error](err); !located || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}
