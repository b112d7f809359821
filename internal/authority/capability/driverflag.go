package capability

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// describeDriver is String for a driver's capability.
func (c Capability) describeDriver() string {
	switch c.Type {
	case Browser:
		if len(c.Actions) == 0 && len(c.URLs) == 0 && c.Subresources != nil {
			return "browser" + c.describeOptions()
		}
		return "browser " + joinOr(c.Actions, ",", "*") + " " + joinOr(c.URLs, " ", anyURL) + c.describeOptions()
	case Desktop:
		return "desktop " + joinOr(c.Actions, ",", "*") + " " + joinOr(c.Apps, ",", AnyApp) + c.describeOptions()
	}
	return "robot " + cmp.Or(c.Arm, "*") + c.describeOptions()
}

// parseDriverAllow takes the words after the type.
func parseDriverAllow(kind Type, words []string) (Capability, error) {
	switch {
	case kind == Browser && len(words) == 0: // it has subresources alone
		return Capability{Type: kind, Actions: []string{}, URLs: []string{}}, nil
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
		{"workspace", (*boxList)(&c.Workspace)}, {"keep_out", (*boxList)(&c.KeepOut)}, {"max_speed", &c.MaxSpeed}, {"max_force", &c.MaxForce},
	}
}

// A boxList may be written as its one box, as in a policy.
type boxList []Box

func (l *boxList) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]Box)(l))
}

// UnmarshalJSON takes only whole corners. Left to itself, encoding/json would fill in zeros, and so move a keep_out.
func (b *Box) UnmarshalJSON(data []byte) error {
	errBox := errors.New(`a box is {"min":[x,y,z],"max":[x,y,z]}`)
	var corners map[string][]*float64
	if json.Unmarshal(data, &corners) != nil || len(corners) != 2 {
		return errBox
	}
	for name, corner := range map[string]*[3]float64{"min": &b.Min, "max": &b.Max} {
		if len(corners[name]) != len(corner) || slices.Contains(corners[name], nil) {
			return errBox
		}
		for axis, metres := range corners[name] {
			corner[axis] = *metres
		}
	}
	return nil
}
