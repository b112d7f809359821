package capability

import (
	"regexp"
	"slices"
	"sync"
)

// The largest figures that an envelope may have.
const (
	MaxReach = 1000 // m
	MaxSpeed = 100  // m/s
	MaxForce = 1e6  // N
)

// Box has its sides along the axes of an arm's base, in metres.
type Box struct {
	Min [3]float64 `json:"min"`
	Max [3]float64 `json:"max"`
}

func (b Box) holdsOnEachAxis(test func(axis int) bool) bool { return test(0) && test(1) && test(2) }

// Contains reports whether all of inner is in the box.
func (b Box) Contains(inner Box) bool {
	return b.holdsOnEachAxis(func(i int) bool { return b.Min[i] <= inner.Min[i] && inner.Max[i] <= b.Max[i] })
}

// Meets reports whether the boxes share some volume.
func (b Box) Meets(other Box) bool {
	return b.holdsOnEachAxis(func(i int) bool { return b.Min[i] < other.Max[i] && other.Min[i] < b.Max[i] })
}

func (b Box) clippedTo(other Box) Box {
	for i := range b.Min {
		b.Min[i], b.Max[i] = max(b.Min[i], other.Min[i]), min(b.Max[i], other.Max[i])
	}
	return b
}

func (b Box) isInOneOf(boxes []Box) bool {
	return slices.ContainsFunc(boxes, func(outer Box) bool { return outer.Contains(b) })
}

var armName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
})

// respelledRobot is written so that NaN fails each test.
func (c Capability) respelledRobot() (Capability, error) {
	switch {
	case c.Arm != "" && !armName().MatchString(c.Arm):
		return c, fieldErrorf("arm", "%.80q is not 1 to 63 small letters, digits and inner dashes", c.Arm)
	case !(c.MaxSpeed >= 0 && c.MaxSpeed <= MaxSpeed):
		return c, fieldErrorf("max_speed", "must be above 0 and at most %d m/s", MaxSpeed)
	case !(c.MaxForce >= 0 && c.MaxForce <= MaxForce):
		return c, fieldErrorf("max_force", "must be above 0 and at most %.0f N", MaxForce)
	}
	var err error
	if c.Workspace, err = canonicalBoxes("workspace", c.Workspace); err != nil {
		return c, err
	}
	if c.KeepOut, err = canonicalBoxes("keep_out", c.KeepOut); len(c.KeepOut) == 0 {
		c.KeepOut = nil
	}
	return c, err
}

func canonicalBoxes(field string, boxes []Box) ([]Box, error) {
	if len(boxes) > MaxDriverItems {
		return nil, fieldErrorf(field, "has %d entries; the limit is %d", len(boxes), MaxDriverItems)
	}
	for at, b := range boxes {
		if !b.holdsOnEachAxis(func(i int) bool { return -MaxReach <= b.Min[i] && b.Min[i] < b.Max[i] && b.Max[i] <= MaxReach }) {
			return nil, &FieldError{Field: field, Index: at, Message: "a box needs min below max on each axis, in metres from -1000 to 1000"}
		}
	}
	sorted := slices.Clone(boxes)
	slices.SortFunc(sorted, func(a, b Box) int {
		return slices.Compare(append(a.Min[:], a.Max[:]...), append(b.Min[:], b.Max[:]...))
	})
	return slices.Compact(sorted), nil
}

// containsEnvelope goes box by box, so it misses a box that only several contain together.
func (c Capability) containsEnvelope(inner Capability) bool {
	return c.Type == Robot && c.Arm == inner.Arm && inner.MaxSpeed <= c.MaxSpeed && inner.MaxForce <= c.MaxForce &&
		all(inner.Workspace, func(space Box) bool {
			return space.isInOneOf(c.Workspace) &&
				all(c.KeepOut, func(out Box) bool { return !out.Meets(space) || out.clippedTo(space).isInOneOf(inner.KeepOut) })
		})
}

// forbiddenSpace returns the boxes that forbid keeps an arm out of, or that it keeps it from moving at all.
func forbiddenSpace(forbid []Capability, arm string) (boxes []Box, whole bool) {
	for _, c := range forbid {
		if c.Type == Robot && (c.Arm == "" || c.Arm == arm) {
			boxes, whole = append(boxes, c.Workspace...), whole || c.Workspace == nil
		}
	}
	return boxes, whole
}

// Envelopes returns the robot capabilities that hold, with what is forbidden added to their keep_out.
// A motion must lie whole in one of its arm's.
func (a Authority) Envelopes() []Capability {
	var envelopes []Capability
	for _, c := range a.Allow {
		if c.Type != Robot || c.grantsNothing() {
			continue
		}
		inScope := a.Within == nil || slices.ContainsFunc(*a.Within, func(outer Capability) bool { return outer.containsEnvelope(c) })
		if boxes, whole := forbiddenSpace(a.Forbid, c.Arm); inScope && !whole {
			c.KeepOut = slices.Concat(c.KeepOut, boxes)
			envelopes = append(envelopes, c)
		}
	}
	return envelopes
}

// armSuffix makes an arm's name that of a host.
const armSuffix = ".robot" + DriverDomain

// ArmHost is where a step's processes reach the gate of an arm that it holds.
func ArmHost(arm string) string { return arm + armSuffix }

// Arms returns those that the authority may move, in order.
func (a Authority) Arms() (arms []string) {
	for _, c := range a.Envelopes() {
		arms = append(arms, c.Arm)
	}
	slices.Sort(arms)
	return slices.Compact(arms)
}

// WithGate adds the WebSocket to an arm's gate, on the web's ports and on rosbridge's.
func (a Authority) WithGate(arm string) Authority {
	handshake := []Capability{{Type: HTTP, Host: ArmHost(arm), Methods: []string{"GET"}, Paths: []string{"/"}, Ports: Ports{80, 443, 9090}}}
	if a.Allow = slices.Concat(a.Allow, handshake); a.Within != nil {
		a.Within = new(slices.Concat(*a.Within, handshake))
	}
	return a
}
