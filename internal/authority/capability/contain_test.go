package capability_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func uncovered(t *testing.T, wanted list, scopes ...list) list {
	t.Helper()
	beyond, err := capability.Uncovered(wanted, scopes...)
	if err != nil {
		t.Fatal(err)
	}
	return beyond
}

func TestUncovered(t *testing.T) {
	for _, test := range []struct{ wanted, scope, beyond string }{
		{"GET a/invoices/*/pdf", "GET a/invoices/**", ""},
		{"GET a/invoices/**", "GET a/invoices/*", "GET a/invoices/**"},
		{"GET a/**/*/b", "GET a/*/**/b", ""},
		{"GET a/*/**", "GET a/**/*", "GET a/*/**"}, // only the first takes a query
		{"GET a/b%2Fc", "GET a/*", "GET a/b%2Fc"},
		{"GET a/b/c", "GET a/b%2Fc", "GET a/b/c"},
		{"GET *.a.test", "GET *.test", ""},
		{"GET *.test", "GET a.test", "GET *.test/**"},
		{"* a", "GET,POST a", "* a/**"},
		{"GET a:*", "GET a", "GET a:*/**"},
		{"GET,POST a/b /c", "GET a; POST a:80; POST a:443/b /c", ""},
		{"GET,POST,PUT a/b /c", "GET a; POST,PUT a/b", "POST,PUT a/c"},
		{"GET a:443,8443/b", "GET a", "GET a:8443/b"},
		{"GET a:443", "tcp a:443", "GET a:443/**"},
		{"tcp a:443", "* a", "tcp a:443"},
		{"tcp a:1,2,3", "tcp a:1; tcp *:3", "tcp a:2"},
		{"read /tmp/a; root", "write /tmp; root", ""},
		{"write /tmp/a; read /tmpfiles; root", "read /tmp", "write /tmp/a; read /tmpfiles; root"},
	} {
		got := describe(uncovered(t, parse(t, strings.Split(test.wanted, "; ")...), parse(t, strings.Split(test.scope, "; ")...)))
		if got != test.beyond {
			t.Errorf("%s in %s: got %q beyond, want %q", test.wanted, test.scope, got, test.beyond)
		}
	}
}

func TestWhollyForbidden(t *testing.T) {
	forbid := parse(t, "GET a/admin/**", "DELETE a", "tcp db:5432", "write /work/.git", "read /etc/secret", "root")
	for text, want := range map[string]bool{
		"GET,HEAD,DELETE a:8443/Admin/*/": true,
		"GET a/**":                        false,
		"GET a/admin /b":                  false,
		"GET,POST a/admin":                false,
		"* a/admin":                       false,
		"DELETE *":                        false,
		"GET db:5432":                     true,
		"GET db:5432,80":                  false,
		"tcp a:443":                       true,
		"tcp a:22,443":                    false,
		"write /work/.git/hooks":          true,
		"read /work/.git":                 false,
		"write /work":                     false,
		"read /etc/secret":                true,
		"root":                            true,
	} {
		if got, err := capability.WhollyForbidden(parse(t, text), forbid); err != nil || (len(got) > 0) != want {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestComparisonGivesUp(t *testing.T) {
	// Where an "a" may fall among the last 16 segments takes many states to follow.
	wanted := parse(t, "GET a"+strings.Repeat("/a/**", 15)+strings.Repeat("/*", 2))
	var scope list
	for i := range 200 {
		scope = append(scope, parse(t, fmt.Sprintf("GET a/**/a%s/%d", strings.Repeat("/*", 16), i))...)
	}
	if _, err := capability.Uncovered(wanted, scope); !errors.Is(err, capability.ErrTooComplex) {
		t.Errorf("Uncovered: got %v", err)
	}
	if _, err := capability.WhollyForbidden(wanted, scope); !errors.Is(err, capability.ErrTooComplex) {
		t.Errorf("WhollyForbidden: got %v", err)
	}
}

func TestLargePlainComparisonIsNotGivenUp(t *testing.T) {
	var scope list
	for i := range 2000 {
		scope = append(scope, parse(t, fmt.Sprintf("GET a/api/v1/things/%d/**", i))...)
	}
	if beyond := uncovered(t, scope[:64], scope); len(beyond) > 0 {
		t.Errorf("beyond: %s", describe(beyond))
	}
}

// obviouslyMatches takes a pattern and a target such as /a/b/?q, with no escapes.
func obviouslyMatches(pattern, target string) bool {
	path, _, hasQuery := strings.Cut(target, "?")
	if !strings.HasSuffix(pattern, "**") && (hasQuery || strings.HasSuffix(pattern, "/") != strings.HasSuffix(path, "/")) {
		return false
	}
	isSlash := func(r rune) bool { return r == '/' }
	return backtrack(strings.FieldsFunc(pattern, isSlash), strings.FieldsFunc(path, isSlash))
}

func backtrack(pattern, path []string) bool {
	switch {
	case len(pattern) == 0:
		return len(path) == 0
	case pattern[0] == "**":
		return backtrack(pattern[1:], path) || len(path) > 0 && backtrack(pattern, path[1:])
	default:
		return len(path) > 0 && (pattern[0] == "*" || pattern[0] == path[0]) && backtrack(pattern[1:], path[1:])
	}
}

// everyTarget lists all paths up to a length, with and without a trailing slash and a query.
func everyTarget(length int, segments ...string) []string {
	targets := []string{"/", "/?q"}
	level := []string{""}
	for range length {
		var next []string
		for _, parent := range level {
			for _, segment := range segments {
				path := parent + "/" + segment
				next = append(next, path)
				targets = append(targets, path, path+"/", path+"?q", path+"/?q")
			}
		}
		level = next
	}
	return targets
}

func TestMatchingAgreesWithTheObviousMatcher(t *testing.T) {
	random := seeded()
	for range 10_000 {
		pattern, target := randomPath(random, 5, "a", "b", "*", "**"), randomPath(random, 5, "a", "b")+pick(random, "", "", "?q")
		got := capability.Authority{Allow: parse(t, "GET h"+pattern)}.CheckHTTP(request(t, "GET h"+target)) == nil
		if got != obviouslyMatches(pattern, target) {
			t.Fatalf("%s on %s: got %v", pattern, target, got)
		}
	}
}

func TestContainmentIsSoundAndComplete(t *testing.T) {
	random, targets := seeded(), everyTarget(6, "a", "b", "other")
	matched := map[string][]bool{}
	for range 150 {
		pattern := randomPath(random, 4, "a", "b", "*", "**", "**")
		matched[pattern] = nil
		for _, target := range targets {
			matched[pattern] = append(matched[pattern], obviouslyMatches(pattern, target))
		}
	}
	for inner, inInner := range matched {
		for outer, inOuter := range matched {
			want := true
			for i := range targets {
				want = want && (!inInner[i] || inOuter[i])
			}
			if got := len(uncovered(t, parse(t, "GET h"+inner), parse(t, "GET h"+outer))) == 0; got != want {
				t.Fatalf("%s inside %s: got %v", inner, outer, got)
			}
		}
	}
}

// Whatever a wanted capability allows must be allowed by both scopes or be reported.
func TestNothingEscapesTheScopesUnreported(t *testing.T) {
	random := seeded()
	some := func(count int) list {
		var texts []string
		for range count {
			path := func() string { return randomPath(random, 2, "a", "a%2Fa", "*", "**", "**") }
			texts = append(texts, pick(random, "GET ", "GET,PUT ", "* ")+pick(random, "h.test", "*.test", "*")+pick(random, "", ":80", ":1,80", ":*")+path()+" "+path())
		}
		return parse(t, texts...)
	}
	var requests []capability.HTTPRequest
	for _, target := range everyTarget(2, "a", "b", "a%2fa") {
		for _, start := range []string{"GET h.test:80", "PUT h.test:1", "POST i.test", "GET other:2"} {
			requests = append(requests, request(t, start+target))
		}
	}
	allows := func(grants list, r capability.HTTPRequest) bool {
		return capability.Authority{Allow: grants}.CheckHTTP(r) == nil
	}
	for range 300 {
		wanted, first, second := some(1), some(4), some(4)
		beyond := uncovered(t, wanted, first, second)
		if extra := uncovered(t, beyond, wanted); len(extra) > 0 {
			t.Fatalf("%s is reported, but is not part of %s", describe(extra), describe(wanted))
		}
		for _, r := range requests {
			if allows(wanted, r) && (!allows(slices.Concat(beyond, first), r) || !allows(slices.Concat(beyond, second), r)) {
				t.Fatalf("%s lets %+v out of %s and %s", describe(wanted), r, describe(first), describe(second))
			}
		}
	}
}
