package capability_test

import (
	"net/url"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

var goodPaths = []string{
	"/", "/a/", "/@scope%2fname", "/a%2F", "/.well-known/a..b/...", "/a;v=1/b", "/*/**", "/caf%C3%A9", "/café", "/100%25accurate",
	"/%23tag", "/%e0%a4%80", "/a%2520b", "/it's", strings.Repeat("/a", 200), "/" + strings.Repeat("a", 8000),
}

func TestParsePathRefuses(t *testing.T) {
	for reason, paths := range map[string][]string{
		"dot segment": {
			"/a/../b", "/a/.", "/a/%2e%2E/b", "/a/.%2e", "/a/%252e%252e/b", "/a/%25252e", "/a/%25%32%65", "/a/..;x/b", "/a/..%3bx",
			"/a/..%2fb", "/a%2f..", "/a/b%252f..%252fc", "/a/..%20/b", "/a/..%3f",
		},
		"empty segment":      {"//a", "/a//b", "/a//", "/a/%2fb", "/a%2f/", "/a/;x/b"},
		"backslash":          {`/a\b`, "/a/..%5cb", "/a%255cb"},
		"control character":  {"/a\x00", "/a%00", "/a%0d%0a", "/a%2500", "/a%7f"},
		"bad percent escape": {"/%", "/%2", "/%zz", "/%u002e"},
		"not valid UTF-8":    {"/%c0%ae", "/%ff", "/\xff", "/\xc3%a9"},
		"overlong UTF-8":     {"/%25c0%25ae", "/%25e0%2580%25ae"},
		"times over":         {"/%25252541"},
		"must start with /":  {"", "*", "a/b", "http://a/b"},
		"unescaped":          {"/a b", "/a?b", "/a#b"},
		"longer than":        {"/" + strings.Repeat("a", 8192)},
		"more than 256":      {strings.Repeat("/a", 257)},
	} {
		for _, escaped := range paths {
			if _, err := capability.ParsePath(escaped); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%.40q: got %v, want %q", escaped, err, reason)
			}
		}
	}
}

func TestParsePathKeepsTheSpelling(t *testing.T) {
	for _, escaped := range goodPaths {
		if parsed, err := capability.ParsePath(escaped); err != nil || parsed.String() != escaped {
			t.Errorf("%.40q: got %.40q, %v", escaped, parsed, err)
		}
	}
}

func FuzzParsePath(f *testing.F) {
	for _, escaped := range goodPaths {
		f.Add(escaped, false)
		f.Add(escaped, true)
	}
	f.Fuzz(func(t *testing.T, escaped string, hasQuery bool) {
		parsed, err := capability.ParsePath(escaped)
		if err != nil {
			return
		}
		decoded, err := url.PathUnescape(escaped)
		if err != nil || decoded != "/" && path.Clean(decoded) != strings.TrimSuffix(decoded, "/") {
			t.Fatalf("an upstream could resolve %q elsewhere", escaped)
		}
		checkNeeds(t, capability.HTTPRequest{Host: "a", Port: 443, Method: "GET", Path: parsed, HasQuery: hasQuery})
	})
}

// checkNeeds asserts that what a denial asks for can be pasted, allows the
// request, and stops it as an entry of forbid.
func checkNeeds(t *testing.T, r capability.HTTPRequest) {
	t.Helper()
	needs := *capability.Authority{}.CheckHTTP(r).Needs
	pasted := parse(t, needs.String())
	if !reflect.DeepEqual(pasted[0], needs) {
		t.Fatalf("%+v needs %#v, which is not canonical", r, needs)
	}
	if denial := (capability.Authority{Allow: pasted}).CheckHTTP(r); denial != nil {
		t.Fatalf("%+v needs %s, yet: %s", r, needs, denial.Reason)
	}
	if got := verdict(capability.Authority{Allow: pasted, Forbid: pasted}.CheckHTTP(r)); got != forbidden {
		t.Fatalf("%+v is %s with %s forbidden", r, got, needs)
	}
}
