package capability_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestOverlaps(t *testing.T) {
	for want, pairs := range map[bool][]string{
		true: {
			"GET a/x/*; HEAD a/*/y", "* *.t; GET *.a.t/x", "GET *; GET a.t", "GET a/X;v=1; GET a/x/", "GET a/x%2Fy; GET a/x/y",
			"tcp a:443; POST a/x", "tcp a:*; tcp *:1", "read /a; write /a/b", "read /; read /a", "root; root",
		},
		false: {"GET a; POST a", "GET a; GET b", "GET *.t; GET t", "GET a/x; GET a/x/*", "tcp a:22; GET a", "GET a:1; GET a", "read /a; read /ab", "root; read /"},
	} {
		for _, pair := range pairs {
			c := parse(t, strings.Split(pair, "; ")...)
			if capability.Overlaps(c[0], c[1]) != want || capability.Overlaps(c[1], c[0]) != want {
				t.Errorf("%s: want %v", pair, want)
			}
		}
	}
}

func TestOverlappingAgreesWithTheObviousMatcher(t *testing.T) {
	random := seeded()
	targets := slices.DeleteFunc(everyTarget(6, "a", "b"), func(target string) bool { return target != "/" && strings.ContainsAny(target[len(target)-1:], "/q") })
	var entries list
	var matched [][]string
	for range 100 {
		pattern := randomPath(random, 3, "a", "b", "*", "**")
		entries = append(entries, parse(t, "GET h"+pattern)...)
		segments := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
		matched = append(matched, slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !backtrack(segments(pattern), segments(target)) }))
	}
	index := capability.NewIndex(entries)
	for i, c := range entries {
		var want []int
		for j := range entries {
			if slices.ContainsFunc(matched[i], func(target string) bool { return slices.Contains(matched[j], target) }) {
				want = append(want, j)
			}
		}
		if got := index.Overlapping(list{c}); !slices.Equal(got, want) {
			t.Fatalf("%s overlaps %v, want %v", c, got, want)
		}
	}
}

func TestUsableIsAskedOnlyOfEntriesThatMatter(t *testing.T) {
	index := capability.NewIndex(parse(t, "GET b", "PUT a", "POST a", "GET a", "GET a/x", "tcp a:1", "write /tmp"))
	wanted := parse(t, "GET,POST a/x /y query={} max_requests=1", "tcp a:1,2", "read /tmp/a")
	var asked []int
	beyond, _ := index.Uncovered(wanted, func(i int) bool {
		asked = append(asked, i)
		return i != 2
	})
	if got := describe(beyond); got != "POST a/x /y query={} max_requests=1; tcp a:2" || !slices.Equal(asked, []int{3, 2, 5, 6}) {
		t.Errorf("got %s after asking %v", got, asked)
	}
	covered, _ := index.Covered(wanted, func(i int) bool { return i == 4 || i == 5 })
	if got := describe(covered); got != "GET a/x query={} max_requests=1; tcp a:1" {
		t.Errorf("covered: %s", got)
	}
}

func TestInherit(t *testing.T) {
	index := capability.NewIndex(parse(t, "GET a max_requests=5", "POST a max_requests=2 max_bytes_out=9", "GET a/free", "tcp a:1 max_bytes_out=7"))
	for text, want := range map[string]string{
		"GET a/x":                 "GET a/x max_requests=5",
		"GET a/free":              "GET a/free",
		"GET,POST a/x":            "GET,POST a/x max_requests=2 max_bytes_out=9",
		"POST a/x max_requests=1": "POST a/x max_requests=1 max_bytes_out=9",
		"GET a/x max_requests=6":  "GET a/x max_requests=6",
		"tcp a:1":                 "tcp a:1 max_bytes_out=7",
	} {
		if got := describe(index.Inherit(parse(t, text))); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
	if got := describe(index.InheritUsable(parse(t, "GET a/free"), func(i int) bool { return i == 0 })); got != "GET a/free max_requests=5" {
		t.Errorf("without the free entry: got %s", got)
	}
}

func BenchmarkIndex(b *testing.B) {
	for name, rule := range map[string]string{"hosts": "GET h%d.test/v1/**", "paths": "GET a.test/v1/%d/**", "mounts": "read /work/%d"} {
		for _, size := range []int{10, 1000} {
			var entries list
			for i := range size {
				entries = append(entries, parse(b, fmt.Sprintf(rule, i))...)
			}
			index, wanted := capability.NewIndex(entries), entries[size-1:]
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					beyond, _ := index.Uncovered(wanted, nil)
					refused, _ := index.WhollyForbidden(wanted)
					if len(beyond) != 0 || len(refused) != 1 || len(index.Overlapping(wanted)) != 1 {
						b.Fatal("wrong answer")
					}
				}
			})
		}
	}
}
