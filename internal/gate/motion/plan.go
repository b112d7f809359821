package motion

import (
	"math"
	"slices"

	"github.com/writ-sandbox/writ/internal/gate/arm"
)

const (
	// GoalShare is how much of the braking limits a goal may use. The rest keeps a stop possible at every moment.
	GoalShare = 0.8
	// roundingShare is how much the rounding of a corner aims to use.
	roundingShare = 0.6
	// shortestPiece keeps the noise of arithmetic out of a piece's jerk.
	shortestPiece    = 1e-4
	shortestRounding = 0.005
)

// Plan returns the path from a pose at rest through a goal's points, which must be in order of time, end at rest, and all or none have velocities.
// It is the controller's own interpolation, but that velocity and acceleration never jump, since no stop could then keep to a limit on jerk.
func Plan(joints []arm.Joint, pose []float64, goal []Point) *Path {
	if goal[0].Time > 0 {
		goal = slices.Concat([]Point{restingAt(0, pose)}, goal)
	}
	if goal[len(goal)-1].Velocities == nil {
		goal = Through(goal).pausingAtCorners(joints)
	}
	points := Through(goal).rounded(joints)
	if approach := timeToReach(joints, pose, points[0].Positions); approach > 0 {
		points = slices.Insert(points, 0, restingAt(inNanoseconds(points[0].Time-approach), pose))
	}
	return Through(points)
}

// pausingAtCorners makes straight lines wait at each turn, so that rounding slows them down there and cuts no corner.
func (p *Path) pausingAtCorners(joints []arm.Joint) []Point {
	points, line, delay := []Point{p.Points[0]}, 0, 0.0
	for i := 1; i < len(p.Points); i++ {
		if i < len(p.pieces) && slices.EqualFunc(p.pieces[line], p.pieces[i], sameSlope) {
			continue
		}
		points = append(points, Point{Time: p.Points[i].Time + delay, Positions: p.Points[i].Positions})
		if i < len(p.pieces) {
			pause := shortestRounding
			for j, joint := range joints {
				pause = max(pause, 2*roundingFor(joint, max(math.Abs(p.pieces[line][j][1]), math.Abs(p.pieces[i][j][1])), 0, 0))
			}
			line, delay = i, delay+pause
			points = append(points, Point{Time: p.Points[i].Time + delay, Positions: p.Points[i].Positions})
		}
	}
	return points
}

func sameSlope(a, b polynomial) bool { return math.Abs(a[1]-b[1]) <= 1e-5+1e-3*math.Abs(a[1]) }

// roundingFor returns how long before and after a jump its rounding takes. The factors are the peaks of that quintic,
// whose jerk adds to that of the pieces beside it.
func roundingFor(joint arm.Joint, velocity, acceleration, beside float64) float64 {
	if velocity+acceleration < 1e-6 {
		return 0
	}
	jerk := max(roundingShare*joint.Jerk-beside*roundingShare/GoalShare, joint.Jerk/10)
	return max(shortestRounding, 0.75*velocity/(roundingShare*joint.Acceleration), math.Sqrt(1.5*velocity/jerk)+1.125*acceleration/jerk)
}

// timeToReach is how long a quintic from rest to rest needs.
func timeToReach(joints []arm.Joint, from, to []float64) (seconds float64) {
	for i, joint := range joints {
		if distance := math.Abs(to[i] - from[i]); distance > 1e-9 {
			seconds = max(seconds, math.Cbrt(60*distance/(roundingShare*joint.Jerk)),
				math.Sqrt(6*distance/(roundingShare*joint.Acceleration)), 2*distance/joint.Velocity)
		}
	}
	return seconds
}

// rounded returns points that all have accelerations. Each corner becomes one quintic, from just before it to just after.
func (p *Path) rounded(joints []arm.Joint) []Point {
	var points []Point
	add := func(t float64) {
		if t = inNanoseconds(t); len(points) > 0 && t-points[len(points)-1].Time < shortestPiece {
			points = points[:len(points)-1]
		}
		points = append(points, p.At(t))
	}
	for i, point := range p.Points {
		reach := p.roundingOf(i, joints)
		add(point.Time - reach)
		add(point.Time + reach)
	}
	points[len(points)-1] = restingAt(points[len(points)-1].Time, p.Points[len(p.Points)-1].Positions)
	return points
}

// roundingOf is roundingFor all joints at one point, as far as its neighbours leave room.
func (p *Path) roundingOf(i int, joints []arm.Joint) (reach float64) {
	t := p.Points[i].Time
	for j, joint := range joints {
		before, after := p.around(t, i, j), p.around(t, i+1, j)
		reach = max(reach, roundingFor(joint, math.Abs(after[1]-before[1]), 2*math.Abs(after[2]-before[2]), 6*max(math.Abs(before[3]), math.Abs(after[3]))))
	}
	if i > 0 {
		reach = min(reach, (t-p.Points[i-1].Time)/2)
	}
	if i < len(p.pieces) {
		reach = min(reach, (p.Points[i+1].Time-t)/2)
	}
	return reach
}
