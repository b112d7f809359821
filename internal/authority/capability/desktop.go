package capability

import (
	"fmt"
	"image"
	"regexp"
	"slices"
	"sync"
)

// AnyApp stands for every app in Capability.Apps.
const AnyApp = "*"

// maxCoordinate is X11's.
const maxCoordinate = 1<<15 - 1

// Region is a part of the screen, in pixels from its top left corner.
type Region struct {
	X      int `json:"x"`
	Y      int `json:"y"`
	Width  int `json:"width"`
	Height int `json:"height"`
}

func (r *Region) check() error {
	if r != nil && (min(r.X, r.Y) < 0 || min(r.Width, r.Height) < 1 || max(r.X, r.Y, r.Width, r.Height) > maxCoordinate) {
		return fieldErrorf("region", "needs x and y from 0, and width and height from 1, up to %d pixels", maxCoordinate)
	}
	return nil
}

type area struct{ image.Rectangle }

func (r *Region) orScreen() area {
	if r == nil {
		return area{image.Rect(0, 0, 2*maxCoordinate, 2*maxCoordinate)}
	}
	return area{image.Rect(r.X, r.Y, r.X+r.Width, r.Y+r.Height)}
}

func (a area) contains(inner area) bool { return inner.In(a.Rectangle) }

var appName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,63}$`)
})

// IsAppName reports whether a capability can name the app.
func IsAppName(name string) bool { return appName().MatchString(name) }

func canonicalApp(raw string) (string, error) {
	if raw != AnyApp && !IsAppName(raw) {
		return "", fmt.Errorf("%.80q is not an app: write its program's name, such as xterm, or * alone for any", raw)
	}
	return raw, nil
}

// namesApp takes an app, or AnyApp to ask about all of them.
func (c Capability) namesApp(app string) bool {
	return slices.Contains(c.Apps, app) || slices.Contains(c.Apps, AnyApp)
}

func (c Capability) grantsOnDesktop(action, app string) bool {
	return c.Type == Desktop && slices.Contains(c.Actions, action) && c.namesApp(app)
}

func forbiddingOnDesktop(forbid []Capability, action, app string) *Capability {
	for _, c := range forbid {
		if c.Type == Desktop && (c.Actions == nil || slices.Contains(c.Actions, action)) && (c.Apps == nil || c.namesApp(app)) {
			return &c
		}
	}
	return nil
}

// CheckDesktop returns the parts of the screen in which the action is allowed on the app. There is at least one, or else a Denial.
func (a Authority) CheckDesktop(action, app string) ([]image.Rectangle, *Denial) {
	if forbidding := forbiddingOnDesktop(a.Forbid, action, app); forbidding != nil {
		return nil, &Denial{Code: CodeForbidden, Reason: "the policy forbids " + forbidding.String()}
	}
	needs := Capability{Type: Desktop, Actions: []string{action}, Apps: []string{app}}
	if _, err := needs.Canonical(); err != nil {
		return nil, &Denial{Code: CodeNotGranted, Reason: err.Error()}
	}
	allowed := []image.Rectangle{(*Region)(nil).orScreen().Rectangle}
	for _, list := range a.grantLists() {
		var both []image.Rectangle
		for _, c := range list.grants {
			for _, earlier := range allowed {
				if shared := earlier.Intersect(c.Region.orScreen().Rectangle); c.grantsOnDesktop(action, app) && !shared.Empty() {
					both = append(both, shared)
				}
			}
		}
		if allowed = both; len(allowed) == 0 {
			return nil, grantList{refusal: list.refusal}.deny(needs)
		}
	}
	return allowed, nil
}
