package history

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const connect = "connect"

// IsBrowsing reports whether an action is traffic that the gateway had from a browser, which only browser capabilities allow.
func IsBrowsing(a ledger.Action) bool { return a.Driver == string(capability.Browser) && !a.IsDriven() }

// AsDriven returns an action in the terms of the driver whose capabilities decide it, if the ledger tells those.
// Besides a driver's own, they are a connection to an arm's gate, and a browser's request that was denied as some action.
func AsDriven(a ledger.Action) (ledger.Action, bool) {
	arm, isGate := strings.CutSuffix(a.Host, capability.ArmHost(""))
	switch {
	case a.IsDriven():
	case isGate && a.Driver == "":
		a = ledger.Action{Protocol: string(capability.Robot), Method: connect, Arm: arm}
	case IsBrowsing(a) && a.Needs != nil && a.Needs.Type == capability.Browser:
		a.Protocol, a.Method = string(capability.Browser), append(slices.Clone(a.Needs.Actions), capability.Subresource)[0]
	}
	return a, a.IsDriven()
}

// Driving puts drivers' recorded actions to an authority.
type Driving struct {
	capability.Authority
	browser capability.BrowserChecker
}

// Check returns a nil denial if the action may be allowed. That can turn on what is not recorded, such as where a click
// fell or how an arm moved: the action must then lie in one of bounds.
func (d *Driving) Check(a ledger.Action) (bounds []string, denial *capability.Denial) {
	kind := capability.Type(a.Protocol)
	switch {
	case kind == capability.Robot:
		bounds = d.envelopesOf(a.Arm)
		if a.Method == connect && bounds != nil {
			return nil, nil
		}
	case kind == capability.Browser && a.Host != "" && (a.Method == capability.Subresource || slices.Contains(kind.Actions(), a.Method)):
		return nil, d.checkBrowser(a)
	case kind == capability.Desktop && slices.Contains(kind.Actions(), a.Method):
		return d.checkDesktop(a)
	case capability.Names(d.Allow, kind):
		bounds = []string{"what the " + a.Protocol + " showed"}
	}
	if bounds == nil {
		return nil, &capability.Denial{Code: capability.CodeNotGranted}
	}
	return bounds, nil
}

func (d *Driving) envelopesOf(arm string) (envelopes []string) {
	for _, c := range d.Envelopes() {
		if c.Arm == arm {
			envelopes = append(envelopes, c.String())
		}
	}
	return envelopes
}

// checkBrowser does not know a form's method. It takes that to have been one which explains the entry.
func (d *Driving) checkBrowser(a ledger.Action) *capability.Denial {
	path, err := capability.ParsePath(a.Path)
	if err != nil {
		return &capability.Denial{Code: capability.CodeNotGranted, Reason: err.Error()}
	}
	if d.browser == nil {
		d.browser = d.PrepareBrowser()
	}
	check := func(method string) *capability.Denial {
		return d.browser.Check(a.Method, capability.HTTPRequest{Host: a.Host, Port: a.Port, Method: method, Path: path, HasQuery: a.Query})
	}
	asGet := check("GET")
	if wasUsed := a.Code == ""; a.Method != capability.Submit && a.Method != capability.Upload || wasUsed == (asGet == nil) {
		return asGet
	}
	return check("POST")
}

// checkDesktop takes an action that names no app, such as a screenshot, to be about all that are granted.
func (d *Driving) checkDesktop(a ledger.Action) (bounds []string, denial *capability.Denial) {
	apps := []string{a.App}
	if a.App == "" {
		for _, c := range d.Allow {
			apps = append(apps, c.Apps...)
		}
	}
	for _, app := range apps {
		areas, refusal := d.CheckDesktop(a.Method, app)
		if a.App != "" && slices.ContainsFunc(areas, isWholeScreen) {
			return nil, nil
		}
		for _, area := range areas {
			bounds = append(bounds, fmt.Sprintf("the region %v of %s", area, app))
		}
		denial = cmp.Or(refusal, denial)
	}
	if bounds != nil {
		return bounds, nil
	}
	return nil, denial
}

// isWholeScreen goes by X11's largest coordinate.
func isWholeScreen(area image.Rectangle) bool {
	return image.Rect(0, 0, math.MaxInt16, math.MaxInt16).In(area)
}

// driverReach is Reach for a driver's entry.
func driverReach(c capability.Capability) capability.Capability {
	if c.Actions == nil {
		c.Actions = c.Type.Actions()
	}
	switch {
	case c.Type == capability.Desktop && c.Apps == nil:
		c.Apps = []string{capability.AnyApp}
	case c.Type == capability.Robot && c.Workspace == nil:
		const far = capability.MaxReach
		c.Workspace = []capability.Box{{Min: [3]float64{-far, -far, -far}, Max: [3]float64{far, far, far}}}
	case c.Type == capability.Browser && c.URLs == nil:
		c.URLs = []string{"*:*/**"}
	case c.Type == capability.Browser:
		c.URLs = slices.Clone(c.URLs)
		for i, url := range c.URLs {
			if host, path, _ := strings.Cut(url, "/"); !strings.Contains(host, ":") || strings.HasSuffix(host, "]") {
				c.URLs[i] = host + ":*/" + path
			}
		}
	}
	return c
}
