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

// DriverDomain ends the names by which a sandbox reaches its drivers.
const DriverDomain = ".writ"

// MaxDriverItems bounds each list of a driver's capability.
const MaxDriverItems = 64

var actionsOf = map[Type][]string{
	Browser: {Navigate, Submit, Download, Upload, Clipboard},
	Desktop: {Screenshot, Pointer, Keyboard, Clipboard, Launch},
}

// Actions lists those of a browser or a desktop.
func (t Type) Actions() []string { return slices.Clone(actionsOf[t]) }

// IsDriver reports whether a driver enforces the type, which one step at a time can hold.
func (t Type) IsDriver() bool { return t == Browser || t == Desktop || t == Robot }

// IsTraffic reports whether the type is for what a process sends out through the gateway, which costs budget.
func (t Type) IsTraffic() bool { return t == HTTP || t == TCP || t == MCP }

// Names reports whether some capability of the list grants something of the type.
// Any scope covers one that grants nothing, so that must not get its step a driver.
func Names(list []Capability, kind Type) bool {
	return slices.ContainsFunc(list, func(c Capability) bool { return c.Type == kind && !c.grantsNothing() })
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
	if !c.Type.IsDriver() {
		return nil
	}
	lengths := map[string]int{"actions": len(c.Actions), "urls": len(c.URLs), "apps": len(c.Apps), "arm": len(c.Arm), "workspace": len(c.Workspace)}
	for _, field := range c.givenFields() {
		if length, hasMeaning := lengths[field]; !hasMeaning {
			return fieldErrorf(field, "has no meaning in forbid")
		} else if length == 0 {
			return fieldErrorf(field, "%s", ambiguous)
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

// containingDriver is containing for a part of a desktop or robot capability.
func (m *comparison) containingDriver(c *entry, p part) []*entry {
	m.work.spend(len(m.index.drivers))
	return m.index.driversWhere(c.Type, func(outer Capability) bool {
		if c.Type == Desktop {
			return m.work.spend(len(outer.Apps)) && outer.grantsOnDesktop(p.method, p.path) && outer.Region.orScreen().contains(c.Region.orScreen())
		}
		return outer.Arm == c.Arm && m.work.spend(len(c.Workspace)*(len(outer.Workspace)+len(outer.KeepOut)*(1+len(c.KeepOut)))) && outer.containsEnvelope(c.Capability)
	})
}

// forbidsAllOfDriver is forbidsAll for a desktop or robot capability.
func (x *Index) forbidsAllOfDriver(c Capability, work *meter) bool {
	forbid := make([]Capability, 0, len(x.drivers))
	for _, e := range x.drivers {
		forbid = append(forbid, e.Capability)
	}
	if c.Type == Desktop {
		return all(c.Actions, func(action string) bool {
			return all(c.Apps, func(app string) bool {
				return work.spend(len(forbid)) && forbiddingOnDesktop(forbid, action, app) != nil
			})
		})
	}
	boxes, whole := forbiddenSpace(forbid, c.Arm)
	return whole || all(c.Workspace, func(b Box) bool { return work.spend(len(boxes)) && b.isInOneOf(boxes) })
}

// overlappingDrivers returns the desktop or robot entries that share an action with a capability, whatever their regions and keep_out.
func (x *Index) overlappingDrivers(c Capability) []*entry {
	return x.driversWhere(c.Type, func(e Capability) bool {
		if c.Type == Robot {
			return e.Arm == c.Arm && slices.ContainsFunc(c.Workspace, func(b Box) bool { return slices.ContainsFunc(e.Workspace, b.Meets) })
		}
		return slices.ContainsFunc(c.Actions, func(action string) bool { return slices.Contains(e.Actions, action) }) &&
			(slices.ContainsFunc(c.Apps, e.namesApp) || slices.ContainsFunc(e.Apps, c.namesApp))
	})
}

// Sends reports whether a capability lets requests out, by itself or through a browser, which costs budget.
func (c Capability) Sends() bool { return len(c.Requests()) > 0 }
