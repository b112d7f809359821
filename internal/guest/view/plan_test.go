package view_test

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// places has siblings whose names begin alike, and one that sorts between a directory and its children.
var places = func() []string {
	all := []string{"/"}
	for _, top := range []string{"/work", "/workshop", "/tmp", "/home", "/home/user", "/root", "/etc"} {
		for _, below := range []string{"", "/a", "/a-b", "/a/b", "/a/b/c"} {
			all = append(all, top+below)
		}
	}
	return all
}()

func someFiles(random *rand.Rand, most int) (some []capability.Capability) {
	for range random.IntN(most + 1) {
		mode := []capability.Mode{capability.Read, capability.Write}[random.IntN(2)]
		some = append(some, capability.Capability{Type: capability.FS, Mount: places[random.IntN(len(places))], Mode: mode})
	}
	return some
}

// eachAuthority calls check with the rules of generated authorities, and with their plans.
func eachAuthority(check func([]capability.FileRule, view.Plan)) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		authority := capability.Authority{Allow: someFiles(random, 6), Forbid: someFiles(random, 3)}
		if within := someFiles(random, 8); random.IntN(4) == 0 {
			authority.Within = &within
		}
		rules := authority.Files()
		var sent []*pb.FileRule
		for _, rule := range rules {
			sent = append(sent, &pb.FileRule{Path: rule.Path, Read: rule.Access >= capability.AccessRead, Write: rule.Access == capability.AccessWrite})
		}
		check(rules, view.NewPlan(sent, nil))
	}
}

// access is to the sandbox's own files, of which scratch shows none.
func access(layer view.Layer) capability.Access {
	switch {
	case layer.Source == view.Scratch || layer.Source == view.Hidden:
		return capability.AccessNone
	case layer.Writable:
		return capability.AccessWrite
	}
	return capability.AccessRead
}

func TestC4APlanShowsExactlyWhatTheRulesAllow(t *testing.T) {
	eachAuthority(func(rules []capability.FileRule, plan view.Plan) {
		for _, place := range places {
			for _, name := range []string{place, path.Join(place, "file")} {
				if got, want := access(plan.At(name)), capability.AccessTo(rules, name); got != want {
					t.Fatalf("%s has access %d, want %d\nrules %v\nplan %+v", name, got, want, rules, plan)
				}
			}
		}
	})
}

func TestAPlanMountsEachPathOnceAndParentsFirst(t *testing.T) {
	eachAuthority(func(rules []capability.FileRule, plan view.Plan) {
		for i, layer := range plan {
			if slices.ContainsFunc(plan[:i], func(earlier view.Layer) bool { return view.Contains(layer.Path, earlier.Path) }) || plan[0].Path != "/" {
				t.Fatalf("%s is out of place\nrules %v\nplan %+v", layer.Path, rules, plan)
			}
		}
	})
}

// A directory that is not a mount point could be renamed, and would take the carved path from under its rule.
func TestC4NoWritableDirectoryAboveACarvedPathCanBeRenamed(t *testing.T) {
	eachAuthority(func(rules []capability.FileRule, plan view.Plan) {
		for _, rule := range rules {
			if rule.Access == capability.AccessWrite || capability.AccessTo(rules, path.Dir(rule.Path)) != capability.AccessWrite {
				continue
			}
			for dir := rule.Path; dir != "/" && capability.AccessTo(rules, path.Dir(dir)) == capability.AccessWrite; dir = path.Dir(dir) {
				if plan.At(dir).Path != dir {
					t.Fatalf("%s, above %s, is no mount point\nrules %v\nplan %+v", dir, rule.Path, rules, plan)
				}
			}
		}
	})
}

func TestC4AMountOfTheMachineShowsNoMoreThanBothItAndTheRulesAllow(t *testing.T) {
	plan := view.NewPlan([]*pb.FileRule{{Path: "/work", Read: true, Write: true}}, []*pb.Mount{
		{Destination: "/work/ro"}, {Destination: "/work/rw", Writable: true},
		{Destination: "/opt/data", Writable: true}, {Destination: "/mnt/data", Writable: true}, {Destination: "/root/tool", Tool: true},
	})
	for mount, want := range map[string]capability.Access{
		"/work/ro": capability.AccessRead, "/work/rw": capability.AccessWrite,
		"/opt/data": capability.AccessNone, "/mnt/data": capability.AccessNone, "/root/tool": capability.AccessRead,
	} {
		if layer := plan.At(mount + "/file"); access(layer) != want || (want != capability.AccessNone && layer.Path != mount) {
			t.Errorf("%s is shown by %+v, want access %d", mount, layer, want)
		}
	}
}

func TestC4WithoutRulesOnlyTmpAndHomesAreWritable(t *testing.T) {
	var writable []string
	for _, layer := range view.NewPlan(nil, nil) {
		if layer.Writable {
			writable = append(writable, layer.Path)
		}
	}
	if got := strings.Join(writable, " "); got != "/home/user /root /tmp" {
		t.Fatalf("%s are writable", got)
	}
}
