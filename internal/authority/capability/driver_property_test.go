package capability_test

import (
	"fmt"
	"image"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A universe is few enough actions to try them all.
type universe struct {
	draw func(*rand.Rand) string
	// allows asks whoever enforces the type, about each action in a fixed order.
	allows func(capability.Authority) []bool
}

func some(random *rand.Rand, separator string, draw func() string) string {
	if random.IntN(2) == 0 {
		return draw()
	}
	return draw() + separator + draw()
}

func browserUniverse(t *testing.T) universe {
	var requests []capability.HTTPRequest
	for _, destination := range []string{"a.test", "a.test:80", "a.test:81", "b.test"} {
		for _, path := range []string{"/a", "/a?q", "/b", "/a/b", "/a%2Fb"} {
			requests = append(requests, request(t, "GET "+destination+path), request(t, "POST "+destination+path))
		}
	}
	return universe{func(random *rand.Rand) string {
		url := func() string {
			return pick(random, "a.test", "*.test", "*") + pick(random, "", "", ":443", ":81", ":*") + pick(random, "", "", "/a", "/*", "/a/**")
		}
		return "browser " + some(random, ",", func() string { return pick(random, capability.Browser.Actions()...) }) + " " +
			some(random, " ", url) + pick(random, "", ` subresources=["`+url()+`"]`)
	}, func(a capability.Authority) (verdicts []bool) {
		driver, gateway := a.PrepareBrowser(), a.Browsing().Prepare()
		for _, r := range requests {
			_, denial := gateway.CheckHTTP(r)
			verdicts = append(verdicts, denial == nil)
			for _, action := range append(capability.Browser.Actions(), capability.Subresource) {
				verdicts = append(verdicts, driver.Check(action, r) == nil)
			}
		}
		return verdicts
	}}
}

var desktopUniverse = universe{func(random *rand.Rand) string {
	region := fmt.Sprintf(` region={"x":%d,"y":%d,"width":%d,"height":%d}`, random.IntN(2), random.IntN(2), 1+random.IntN(3), 1+random.IntN(3))
	return "desktop " + some(random, ",", func() string { return pick(random, "pointer", "keyboard") }) + " " +
		some(random, ",", func() string { return pick(random, "a", "b", "*") }) + pick(random, "", region, region)
}, func(a capability.Authority) (verdicts []bool) {
	for _, action := range []string{"pointer", "keyboard"} {
		for _, app := range []string{"a", "b", "c"} {
			areas, _ := a.CheckDesktop(action, app)
			for pixel := range 25 {
				verdicts = append(verdicts, slices.ContainsFunc(areas, image.Pt(pixel%5, pixel/5).In))
			}
		}
	}
	return verdicts
}}

var robotUniverse = universe{func(random *rand.Rand) string {
	box := func(size int) func() string {
		return func() string {
			x, y := random.IntN(2), random.IntN(2)
			return fmt.Sprintf(`{"min":[%d,%d,0],"max":[%d,%d,1]}`, x, y, x+1+random.IntN(size), y+1+random.IntN(size))
		}
	}
	return fmt.Sprintf("robot %s workspace=[%s] keep_out=[%s] max_speed=%d max_force=%d",
		pick(random, "a", "a", "a", "b"), some(random, ",", box(3)), pick(random, "", box(2)()), 1+random.IntN(2), 1+random.IntN(2))
}, func(a capability.Authority) (verdicts []bool) {
	envelopes := a.Envelopes()
	for i := range 16 * 8 {
		x, y, name, speed, force := float64(i&3)+0.5, float64(i>>2&3)+0.5, "ab"[i>>4&1:][:1], float64(1+i>>5&1), float64(1+i>>6&1)
		has := func(b capability.Box) bool { return b.Min[0] < x && x < b.Max[0] && b.Min[1] < y && y < b.Max[1] }
		verdicts = append(verdicts, slices.ContainsFunc(envelopes, func(e capability.Capability) bool {
			return e.Arm == name && speed <= e.MaxSpeed && force <= e.MaxForce && slices.ContainsFunc(e.Workspace, has) && !slices.ContainsFunc(e.KeepOut, has)
		}))
	}
	return verdicts
}}

func TestDriversAgreeWithTryingEveryAction(t *testing.T) {
	for name, u := range map[string]universe{"browser": browserUniverse(t), "desktop": desktopUniverse, "robot": robotUniverse} {
		random, covered := seeded(), 0
		of := func(allow list) []bool { return u.allows(capability.Authority{Allow: allow}) }
		rounds := map[string]int{"browser": 40, "desktop": 200, "robot": 200}[name]
		for range rounds {
			wanted, scope := parse(t, u.draw(random)), parse(t, u.draw(random), u.draw(random), u.draw(random))
			index := capability.NewIndex(scope)
			inside, insideErr := index.Covered(wanted, nil)
			beyond, beyondErr := index.Uncovered(wanted, nil)
			if insideErr != nil || beyondErr != nil {
				t.Fatal(insideErr, beyondErr)
			}
			covered += min(len(inside), 1)
			for _, part := range slices.Concat(wanted, inside, beyond) {
				if again := describe(parse(t, part.String())); again != part.String() {
					t.Fatalf("%s is read back as %s", part, again)
				}
			}
			forbid := scope[0]
			forbid.Subresources, forbid.Region, forbid.KeepOut = nil, nil, nil
			byWanted, byScope, byInside, byParts := of(wanted), of(scope), of(inside), of(slices.Concat(inside, beyond))
			narrowed, byFirst := u.allows(capability.Authority{Allow: wanted, Within: &scope}), of(scope[:1])
			carved, byForbid := u.allows(capability.Authority{Allow: wanted, Forbid: list{forbid}}), of(list{forbid})
			overlaps := slices.Contains(index.Overlapping(wanted), 0)
			for i := range byWanted {
				// The gateway cannot tell a browser's actions apart, so it may share with an entry what the driver does not.
				isExact := name != "browser" || i%7 != 0
				for property, holds := range map[string]bool{
					"what is covered is in the scope":  !byInside[i] || byScope[i],
					"the parts make up the whole":      byWanted[i] == byParts[i],
					"a run's scope cuts":               !narrowed[i] || byWanted[i] && byScope[i],
					"a run's scope leaves its own":     !byInside[i] || narrowed[i],
					"forbid carves":                    !carved[i] || byWanted[i] && (!isExact || !byForbid[i]),
					"a shared action makes an overlap": !isExact || !byWanted[i] || !byFirst[i] || overlaps,
				} {
					if !holds {
						t.Fatalf("not so that %s, for action %d of\n%s\nunder\n%s", property, i, describe(wanted), strings.ReplaceAll(describe(scope), "; ", "\n"))
					}
				}
			}
		}
		if covered < rounds/20 || covered > rounds*19/20 {
			t.Errorf("%s: %d of %d requests had a covered part, which tests too little", name, covered, rounds)
		}
	}
}
