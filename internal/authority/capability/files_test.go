package capability_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestFiles(t *testing.T) {
	for _, test := range []struct {
		name          string
		allow, forbid list
		want          string
	}{
		{"write includes read", parse(t, "read /work/a", "write /work"), nil, "/work:2"},
		{"parents first", parse(t, "write /work/a/b", "read /work/a-b", "read /work/a"), nil, "/work/a:1 /work/a-b:1 /work/a/b:2"},
		{"forbidden write stays readable", parse(t, "write /work"), parse(t, "write /work/.git"), "/work:2 /work/.git:1"},
		{"forbidden read is hidden", parse(t, "write /work", "write /work/a/b"), parse(t, "read /work/a"), "/work:2 /work/a:0"},
		{"system file outside any grant", nil, parse(t, "read /etc/secret", "write /usr"), "/etc/secret:0"},
		{"forbid grants nothing", nil, parse(t, "write /work/a", "read /tmp/b", "write /"), ""},
		{"forbid everything", parse(t, "write /work"), list{{Type: capability.FS}}, "/:0"},
	} {
		var got []string
		for _, rule := range (capability.Authority{Allow: test.allow, Forbid: test.forbid}).Files() {
			got = append(got, fmt.Sprintf("%s:%d", rule.Path, rule.Access))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", test.name, got, test.want)
		}
	}
}

func TestFilesAgreeWithTheObviousRule(t *testing.T) {
	paths := []string{"/", "/etc", "/etc/a", "/work", "/work/a", "/work/a-b", "/work/a/b", "/workshop"}
	random := seeded()
	some := func() list {
		var texts []string
		for range random.IntN(4) {
			texts = append(texts, pick(random, "read ", "write ")+pick(random, paths...))
		}
		return parse(t, texts...)
	}
	for range 2000 {
		held := capability.Authority{Allow: some(), Within: pick(random, nil, new(some())), Forbid: some()}
		rules := held.Files()
		for _, path := range paths {
			if got, want := capability.AccessTo(rules, path), obviousAccess(held, path); got != want {
				t.Fatalf("%+v gave %v: access to %s is %d, want %d", held, rules, path, got, want)
			}
		}
	}
}

func obviousAccess(held capability.Authority, path string) capability.Access {
	under := func(directory string) bool {
		return strings.HasPrefix(path+"/", strings.TrimSuffix(directory, "/")+"/")
	}
	names := func(capabilities list, modes ...capability.Mode) bool {
		return slices.ContainsFunc(capabilities, func(c capability.Capability) bool { return under(c.Mount) && slices.Contains(modes, c.Mode) })
	}
	granted := func(modes ...capability.Mode) bool {
		return names(held.Allow, modes...) && names(*cmp.Or(held.Within, &held.Allow), modes...)
	}
	switch {
	case names(held.Forbid, capability.Read):
		return capability.AccessNone
	case granted(capability.Write) && !names(held.Forbid, capability.Write):
		return capability.AccessWrite
	case granted(capability.Read, capability.Write) || !under("/work"):
		return capability.AccessRead
	}
	return capability.AccessNone
}
