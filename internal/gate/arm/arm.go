// Package arm reads the description of a serial arm, and says where its links are. It does no I/O.
// Lengths are in metres and angles in radians, in the frame of the URDF's root link.
package arm

import (
	"math"
	"slices"

	"github.com/golang/geo/r3"
)

// Joint is one that the controller moves.
type Joint struct {
	Name     string
	Min, Max float64
	Velocity float64
	// Acceleration and Jerk are the most that braking may use.
	Acceleration, Jerk float64

	prismatic bool
	origin    pose
	axis      r3.Vector
	// lever is the furthest that one unit of its motion can move any point.
	lever float64
}

// Capsule is all that lies within Radius of a line segment.
type Capsule struct {
	From, To r3.Vector
	Radius   float64
}

// Body is a part of a link, the tool or the payload, in the frame of the joint that carries it.
type Body struct {
	Link string
	Capsule
	joint int
}

// Arm is a chain of joints with the volumes that they carry.
type Arm struct {
	// The first Chain of Joints lead from the base to the tool. The rest are the tool's own, and stay within its shapes.
	Joints []Joint
	Chain  int
	// The last of Bodies is the flange, a point.
	Bodies []Body
}

// Placed is a body in the frame of the base, with the speed of its fastest point.
type Placed struct {
	Capsule
	Speed float64
}

// Place returns the Bodies at some positions and velocities of the joints. It reuses the slice that it is given.
func (a *Arm) Place(positions, velocities []float64, into []Placed) []Placed {
	into = into[:0]
	frame := unmoved
	var spin, drift r3.Vector // of the frame, and of its origin
	for i := range a.Chain {
		joint, before := &a.Joints[i], frame.at
		frame = frame.then(joint.origin)
		axis := frame.turn(joint.axis)
		if joint.prismatic {
			frame.at = frame.at.Add(axis.Mul(positions[i]))
			drift = drift.Add(spin.Cross(frame.at.Sub(before))).Add(axis.Mul(velocities[i]))
		} else {
			frame = frame.then(rotation(joint.axis, positions[i]))
			drift, spin = drift.Add(spin.Cross(frame.at.Sub(before))), spin.Add(axis.Mul(velocities[i]))
		}
		for len(into) < len(a.Bodies) && a.Bodies[len(into)].joint == i {
			capsule := frame.carry(a.Bodies[len(into)].Capsule)
			speedAround := func(centre r3.Vector) float64 {
				return fastestOnBall(drift.Add(spin.Cross(centre.Sub(frame.at))), spin, capsule.Radius)
			}
			into = append(into, Placed{capsule, max(speedAround(capsule.From), speedAround(capsule.To))})
		}
	}
	return into
}

func fastestOnBall(velocity, spin r3.Vector, radius float64) float64 {
	return math.Sqrt(velocity.Norm2() + 2*radius*velocity.Cross(spin).Norm() + spin.Norm2()*radius*radius)
}

// Flange returns where the tool is mounted.
func (a *Arm) Flange(positions, velocities []float64) Placed {
	return a.Place(positions, velocities, nil)[len(a.Bodies)-1]
}

// Gap returns the furthest that a body lies from itself in another pose, and its link.
func (a *Arm) Gap(one, other []float64) (metres float64, link string) {
	still := make([]float64, a.Chain)
	there := a.Place(other, still, nil)
	for i, here := range a.Place(one, still, nil) {
		if gap := max(here.From.Distance(there[i].From), here.To.Distance(there[i].To)); gap >= metres {
			metres, link = gap, a.Bodies[i].Link
		}
	}
	return metres, link
}

// MostAcceleration bounds that of every point of the arm, in any pose, while the joints keep within these magnitudes.
func (a *Arm) MostAcceleration(velocities, accelerations []float64) (most float64) {
	var spin float64
	for i := range a.Chain {
		joint, own := &a.Joints[i], velocities[i]
		if joint.prismatic {
			own = 0
		}
		most += joint.lever * (accelerations[i] + velocities[i]*(2*spin+own))
		spin += own
	}
	return most
}

// finish orders the bodies by their joints, and works out the levers.
func (a *Arm) finish() {
	slices.SortStableFunc(a.Bodies, func(x, y Body) int { return x.joint - y.joint })
	var reach float64
	for i := a.Chain - 1; i >= 0; i-- {
		for _, body := range a.Bodies {
			if body.joint == i {
				reach = max(reach, max(body.From.Norm(), body.To.Norm())+body.Radius)
			}
		}
		joint := &a.Joints[i]
		if joint.lever = reach; joint.prismatic {
			joint.lever, reach = 1, reach+max(math.Abs(joint.Min), math.Abs(joint.Max))
		}
		reach += joint.origin.at.Norm()
	}
}
