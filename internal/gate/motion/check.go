package motion

import (
	"context"
	"fmt"

	"github.com/writ-sandbox/writ/internal/gate/arm"
)

// The limits that a path can break.
const (
	Workspace    = "workspace"
	KeepOut      = "keep_out"
	MaxSpeed     = "max_speed"
	Position     = "position"
	Velocity     = "velocity"
	Acceleration = "acceleration"
	Jerk         = "jerk"
)

// The check is exact but for these: it may refuse what comes this close to a limit.
const (
	spacePrecision = 0.001
	speedPrecision = 0.005 // of max_speed
	timePrecision  = 1e-6
)

// positionSlack lets a goal reach a joint's very limit, which rounding overshoots by less than this.
const positionSlack = 1e-4

// Violation is the first moment at which a path breaks a limit.
type Violation struct {
	// Time counts from the goal's start, with any pauses at its corners. Part is a link or a joint.
	Time        float64
	Part, Limit string
	detail      string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("at %.2f s, %s would %s", max(v.Time, 0), v.Part, v.detail)
}

// Admit returns the first of the envelopes that holds all of a path. Otherwise it returns the violation of the one that holds it longest.
// Once ctx has ended, no envelope holds it.
func Admit(ctx context.Context, d *arm.Description, path *Path, envelopes []Envelope) (_ *Envelope, longest *Violation) {
	if violation := path.checkJoints(d.Joints); violation != nil {
		return nil, violation
	}
	for i := range envelopes {
		violation := path.checkBodies(ctx, d, &envelopes[i])
		if violation == nil {
			return &envelopes[i], nil
		}
		if longest == nil || violation.Time > longest.Time {
			longest = violation
		}
	}
	return nil, longest
}

func (p *Path) checkJoints(joints []arm.Joint) (first *Violation) {
	for i, piece := range p.pieces {
		start, length := p.Points[i].Time, p.Points[i+1].Time-p.Points[i].Time
		for j, joint := range joints {
			// A joint that is measured past its limit may come back.
			begins, curve := p.Points[0].Positions[j], piece[j]
			low, high := min(joint.Min, begins)-positionSlack, max(joint.Max, begins)+positionSlack
			if at, found := curve.leaves(low, high, 0, length); found && (first == nil || start+at < first.Time) {
				first = &Violation{start + at, joint.Name, Position, fmt.Sprintf("pass its position limits, %.4g to %.4g", joint.Min, joint.Max)}
			}
			for order, most := range [...]float64{joint.Velocity, GoalShare * joint.Acceleration, GoalShare * joint.Jerk} {
				curve = curve.derivative()
				if at, found := curve.leaves(-most, most, 0, length); found && (first == nil || start+at < first.Time) {
					limit := [...]string{Velocity, Acceleration, Jerk}[order]
					first = &Violation{start + at, joint.Name, limit, fmt.Sprintf("pass its %s limit, %.4g; the goal must be slower or smoother", limit, most)}
				}
			}
		}
		if first != nil {
			break
		}
	}
	return first
}

// sweep bounds where the bodies go during one piece of a path.
type sweep struct {
	*arm.Description
	envelope *Envelope
	piece    []polynomial
	start    float64

	positions, velocities, mostVelocities, mostAccelerations [arm.MaxJoints]float64
	placed                                                   []arm.Placed
}

func (p *Path) checkBodies(ctx context.Context, d *arm.Description, envelope *Envelope) *Violation {
	s := sweep{Description: d, envelope: envelope}
	for i, piece := range p.pieces {
		s.piece, s.start = piece, p.Points[i].Time
		if violation := s.check(ctx, 0, p.Points[i+1].Time-s.start); violation != nil {
			return violation
		}
	}
	return nil
}

// check places the bodies in the middle of a span, and allows for the most that they can do in either half. If that is too much, it halves the span.
func (s *sweep) check(ctx context.Context, from, to float64) *Violation {
	if ctx.Err() != nil {
		return &Violation{Time: s.start + from, Part: "the arm", detail: "move unchecked, since the check was cut short"}
	}
	middle, half := (from+to)/2, (to-from)/2
	for j := range s.Chain {
		local := s.piece[j].around(middle)
		velocity := local.derivative()
		s.positions[j], s.velocities[j] = local[0], local[1]
		s.mostVelocities[j], s.mostAccelerations[j] = velocity.magnitude(half), velocity.derivative().magnitude(half)
	}
	gain := s.MostAcceleration(s.mostVelocities[:], s.mostAccelerations[:]) * half
	s.placed = s.Place(s.positions[:], s.velocities[:], s.placed)
	for i, body := range s.placed {
		margin, room := s.Margin(body.Speed), s.Margin(body.Speed+gain)+(body.Speed+gain/2)*half
		limit, box := s.envelope.crowding(body.Capsule, room)
		unsure := room-margin > spacePrecision
		if limit == "" && !(body.Speed+gain <= s.envelope.MaxSpeed) {
			limit, unsure = MaxSpeed, gain > speedPrecision*s.envelope.MaxSpeed
		}
		violation := Violation{Time: s.start + middle, Part: s.Bodies[i].Link, Limit: limit}
		switch {
		case limit == "":
			continue
		case unsure && half > timePrecision:
			if earlier := s.check(ctx, from, middle); earlier != nil {
				return earlier
			}
			return s.check(ctx, middle, to)
		case limit == MaxSpeed:
			violation.detail = fmt.Sprintf("pass max_speed, %g m/s", s.envelope.MaxSpeed)
		case limit == KeepOut:
			violation.detail = fmt.Sprintf("come within the margin, %.3f m, of keep_out %v to %v", margin, box.Min, box.Max)
		default:
			violation.detail = fmt.Sprintf("come within the margin, %.3f m, of leaving the workspace", margin)
		}
		return new(violation)
	}
	return nil
}
