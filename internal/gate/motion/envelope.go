package motion

import (
	"fmt"
	"math"
	"slices"

	"github.com/golang/geo/r3"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/gate/arm"
)

// maxHollows bounds the boxes that the space between a workspace's boxes is cut into.
const maxHollows = 1024

// Envelope is a robot capability, prepared for checking.
type Envelope struct {
	capability.Capability
	// The workspace is all of bounds but for the hollows.
	bounds  capability.Box
	hollows []capability.Box
}

// Prepare takes a canonical capability that grants something.
func Prepare(c capability.Capability) (Envelope, error) {
	e := Envelope{Capability: c, bounds: c.Workspace[0]}
	for _, box := range c.Workspace {
		for axis := range 3 {
			e.bounds.Min[axis], e.bounds.Max[axis] = min(e.bounds.Min[axis], box.Min[axis]), max(e.bounds.Max[axis], box.Max[axis])
		}
	}
	e.hollows = []capability.Box{e.bounds}
	for _, box := range c.Workspace {
		var left []capability.Box
		for _, hollow := range e.hollows {
			left = append(left, without(hollow, box)...)
		}
		if e.hollows = left; len(left) > maxHollows {
			return e, fmt.Errorf("the workspace's boxes leave more than %d gaps between them; use fewer", maxHollows)
		}
	}
	return e, nil
}

func without(whole, cut capability.Box) (parts []capability.Box) {
	if !whole.Meets(cut) {
		return []capability.Box{whole}
	}
	for axis := range 3 {
		if below := whole; whole.Min[axis] < cut.Min[axis] {
			below.Max[axis], whole.Min[axis] = cut.Min[axis], cut.Min[axis]
			parts = append(parts, below)
		}
		if above := whole; cut.Max[axis] < whole.Max[axis] {
			above.Min[axis], whole.Max[axis] = cut.Max[axis], cut.Max[axis]
			parts = append(parts, above)
		}
	}
	return parts
}

// crowding returns the limit that a capsule comes within a distance of, or "". For keep_out it also returns the box.
func (e *Envelope) crowding(c arm.Capsule, distance float64) (limit string, box *capability.Box) {
	from, to, reach := components(c.From), components(c.To), c.Radius+distance
	var around capability.Box
	for axis := range 3 {
		around.Min[axis], around.Max[axis] = min(from[axis], to[axis])-reach, max(from[axis], to[axis])+reach
	}
	near := func(box capability.Box) bool { return around.Meets(box) && !(distanceTo(box, from, to) >= reach) }
	if !e.bounds.Contains(around) || slices.ContainsFunc(e.hollows, near) {
		return Workspace, nil
	}
	if at := slices.IndexFunc(e.KeepOut, near); at >= 0 {
		return KeepOut, &e.KeepOut[at]
	}
	return "", nil
}

func components(v r3.Vector) [3]float64 { return [3]float64{v.X, v.Y, v.Z} }

// distanceTo is that of a segment from a box. Its square is convex along the segment, with a slope that is linear between the box's faces.
func distanceTo(box capability.Box, from, to [3]float64) float64 {
	at := func(t float64) (squared, slope float64) {
		for axis := range 3 {
			x := from[axis] + t*(to[axis]-from[axis])
			beyond := x - min(max(x, box.Min[axis]), box.Max[axis])
			squared, slope = squared+beyond*beyond, slope+beyond*(to[axis]-from[axis])
		}
		return squared, slope
	}
	low, high := 0.0, 1.0
	first, lowSlope := at(low)
	last, highSlope := at(high)
	if lowSlope >= 0 || highSlope <= 0 {
		return math.Sqrt(min(first, last))
	}
	for axis := range 3 {
		for _, face := range [...]float64{box.Min[axis], box.Max[axis]} {
			if t := (face - from[axis]) / (to[axis] - from[axis]); low < t && t < high {
				if _, slope := at(t); slope < 0 {
					low, lowSlope = t, slope
				} else {
					high, highSlope = t, slope
				}
			}
		}
	}
	least, _ := at(low + (high-low)*lowSlope/(lowSlope-highSlope))
	return math.Sqrt(least)
}
