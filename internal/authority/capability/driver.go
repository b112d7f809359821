package capability

import (
	"fmt"
	"slices"
	"strings"
)

// The actions of a browser capability and of a desktop one, which share Clipboard.
const (
	Navigate   = "navigate"
	Submit     = "submit"
	Download   = "download"
	Upload     = "upload"
	Clipboard  = "clipboard"
	Screenshot = "screenshot"
	Pointer    = "pointer"
	Keyboard   = "keyboard"
	Launch     = "launch"
)

// Subresource is what a page loads. A capability does not list it, since its URLs and subresources imply it.
const Subresource = "subresource"

// MaxDriverItems bounds each list of a driver's capability.
const MaxDriverItems = 64

var actionsOf = map[Type][]string{
	Browser: {Navigate, Submit, Download, Upload, Clipboard},
	Desktop: {Screenshot, Pointer, Keyboard, Clipboard, Launch},
}

// IsDriver reports whether a driver enforces the type, which one step at a time can hold.
func (t Type) IsDriver() bool { return t == Browser || t == Desktop || t == Robot }

// IsTraffic reports whether the type is for what a process sends out through the gateway, which costs budget.
func (t Type) IsTraffic() bool { return t == HTTP || t == TCP || t == MCP }

// Names reports whether some capability of the list has the type.
func Names(list []Capability, kind Type) bool {
	return slices.ContainsFunc(list, func(c Capability) bool { return c.Type == kind })
}

// respelledDriver is respelled for the fields of drivers.
func (c Capability) respelledDriver() (_ Capability, err error) {
	canonicalAction := func(raw string) (string, error) {
		if action := strings.ToLower(raw); slices.Contains(actionsOf[c.Type], action) {
			return action, nil
		}
		return "", fmt.Errorf("%.40q is not one of %s", raw, strings.Join(actionsOf[c.Type], ", "))
	}
	for _, list := range []struct {
		field, wildcard string
		items           *[]string
		canonical       func(string) (string, error)
	}{
		{"actions", "", &c.Actions, canonicalAction},
		{"urls", "", &c.URLs, canonicalURL},
		{"subresources", "", &c.Subresources, canonicalURL},
		{"apps", AnyApp, &c.Apps, canonicalApp},
	} {
		if *list.items, err = canonicalSet(list.field, *list.items, MaxDriverItems, list.wildcard, list.canonical); err != nil {
			return c, err
		}
	}
	if err := c.Region.check(); err != nil {
		return c, err
	}
	return c.respelledRobot()
}

func (c Capability) checkDriverForbid(ambiguous string) error {
	for field, isEmpty := range map[string]bool{
		"actions":   c.Actions != nil && len(c.Actions) == 0,
		"urls":      c.URLs != nil && len(c.URLs) == 0,
		"apps":      c.Apps != nil && len(c.Apps) == 0,
		"workspace": c.Workspace != nil && len(c.Workspace) == 0,
	} {
		if isEmpty {
			return fieldErrorf(field, "%s", ambiguous)
		}
	}
	for _, field := range []string{"subresources", "region", "keep_out", "max_speed", "max_force"} {
		if slices.Contains(c.givenFields(), field) {
			return fieldErrorf(field, "has no meaning in forbid")
		}
	}
	return nil
}

// targets are the URLs of a browser capability, or the apps of a desktop one.
func (c *Capability) targets() *[]string {
	if c.Type == Browser {
		return &c.URLs
	}
	return &c.Apps
}

// actionPartsWhere divides by action and target, as httpPartsWhere does by method and path.
func (c Capability) actionPartsWhere(chosen func(part) bool) []Capability {
	where := func(action string, targets []string) []string {
		return slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !chosen(part{path: target, method: action}) })
	}
	var parts []Capability
	for _, action := range c.Actions {
		piece := c
		piece.Actions, piece.Subresources = []string{action}, nil
		*piece.targets() = where(action, *c.targets())
		if i := slices.IndexFunc(parts, func(other Capability) bool { return slices.Equal(*other.targets(), *piece.targets()) }); i >= 0 {
			parts[i].Actions = append(parts[i].Actions, action)
		} else if len(*piece.targets()) > 0 {
			parts = append(parts, piece)
		}
	}
	if loaded := where(Subresource, c.Subresources); len(loaded) > 0 {
		if len(parts) == 0 {
			parts = []Capability{{Type: Browser, Actions: []string{}, URLs: []string{}}}
		}
		parts[0].Subresources = loaded
	}
	return parts
}

func (x *Index) driversWhere(kind Type, chosen func(Capability) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(x.drivers), func(e *entry) bool { return e.Type != kind || !chosen(e.Capability) })
}

// containingDriver is containing for a part of a driver's capability.
func (m *comparison) containingDriver(c *entry, p part) []*entry {
	m.work.spend(len(m.index.drivers))
	return m.index.driversWhere(c.Type, func(outer Capability) bool {
		switch c.Type {
		case Browser:
			return containsURL(outer.urlsFor(p.method), p.path, m.work)
		case Desktop:
			return outer.grantsOnDesktop(p.method, p.path) && outer.Region.orScreen().contains(c.Region.orScreen())
		}
		return outer.containsEnvelope(c.Capability)
	})
}

// forbidsAllOfDriver is forbidsAll for a driver's capability.
func (x *Index) forbidsAllOfDriver(c Capability, work *meter) bool {
	forbid := make([]Capability, 0, len(x.drivers))
	for _, e := range x.drivers {
		forbid = append(forbid, e.Capability)
	}
	switch c.Type {
	case Browser:
		return all(c.Actions, func(action string) bool {
			own := NewIndex(forbiddenRequests(forbid, action))
			return all(requestsTo(c.URLs, methodsOf(action)), func(request Capability) bool { return own.forbidsAll(request, work) || x.forbidsAll(request, work) })
		})
	case Desktop:
		return all(c.Actions, func(action string) bool {
			return all(c.Apps, func(app string) bool { return forbiddingOnDesktop(forbid, action, app) != nil })
		})
	}
	boxes, whole := forbiddenSpace(forbid, c.Arm)
	return whole || all(c.Workspace, func(b Box) bool { return b.isInOneOf(boxes) })
}

// overlappingDrivers returns the drivers' entries that share an action with a capability. Traffic and a browser can.
func (x *Index) overlappingDrivers(c Capability) []*entry {
	switch c.Type {
	case Desktop:
		return x.driversWhere(Desktop, func(e Capability) bool {
			return slices.ContainsFunc(c.Actions, func(action string) bool {
				return slices.Contains(e.Actions, action) && (slices.Contains(c.Apps, AnyApp) || slices.ContainsFunc(c.Apps, e.namesApp))
			})
		})
	case Robot:
		return x.driversWhere(Robot, func(e Capability) bool {
			return e.Arm == c.Arm && slices.ContainsFunc(c.Workspace, func(b Box) bool { return slices.ContainsFunc(e.Workspace, b.meets) })
		})
	}
	requests := c.Requests()
	return x.driversWhere(Browser, func(e Capability) bool {
		shared := c.Type == Browser && slices.ContainsFunc(c.Actions, func(action string) bool { return slices.Contains(e.Actions, action) })
		// Submitting also lets a step read, but an entry about submitting is not about reading.
		methods := writingMethods
		if shared || slices.Contains(e.Actions, Navigate) || slices.Contains(e.Actions, Download) {
			methods = readingMethods
		}
		if slices.Contains(e.Actions, Submit) || slices.Contains(e.Actions, Upload) {
			methods = slices.Concat(methods, writingMethods)
		}
		wanted := requests
		if shared {
			wanted = slices.Concat(wanted, requestsTo(c.URLs, readingMethods))
		}
		return len(NewIndex(slices.Concat(requestsTo(e.URLs, methods), requestsTo(e.Subresources, readingMethods))).Overlapping(wanted)) > 0
	})
}

// describeDriver is String for a driver's capability.
func (c Capability) describeDriver() string {
	switch c.Type {
	case Browser:
		return "browser " + joinOr(c.Actions, ",", "*") + " " + joinOr(c.URLs, " ", anyURL) + c.describeOptions()
	case Desktop:
		return "desktop " + joinOr(c.Actions, ",", "*") + " " + joinOr(c.Apps, ",", AnyApp) + c.describeOptions()
	}
	return "robot " + joinOr(strings.Fields(c.Arm), "", "*") + c.describeOptions()
}

// parseDriverAllow takes the words after the type.
func parseDriverAllow(kind Type, words []string) (Capability, error) {
	switch {
	case kind == Browser && len(words) >= 2:
		return Capability{Type: kind, Actions: strings.Split(words[0], ","), URLs: words[1:]}, nil
	case kind == Desktop && len(words) == 2:
		return Capability{Type: kind, Actions: strings.Split(words[0], ","), Apps: strings.Split(words[1], ",")}, nil
	case kind == Robot && len(words) == 1:
		return Capability{Type: kind, Arm: words[0]}, nil
	}
	return Capability{}, fmt.Errorf("write %s", map[Type]string{
		Browser: "'browser navigate,submit host/path'",
		Desktop: "'desktop pointer,keyboard app,app'",
		Robot:   `'robot arm workspace=[{"min":[0,0,0],"max":[1,1,1]}] max_speed=0.25 max_force=40'`,
	}[kind])
}

type option struct {
	name  string
	value any
}

func (c *Capability) driverOptions() []option {
	return []option{
		{"subresources", &c.Subresources}, {"region", &c.Region},
		{"workspace", &c.Workspace}, {"keep_out", &c.KeepOut}, {"max_speed", &c.MaxSpeed}, {"max_force", &c.MaxForce},
	}
}
