package motion

import (
	"math"
	"slices"
	"sort"

	"github.com/writ-sandbox/writ/internal/gate/arm"
)

const (
	shortestStop = 0.01
	// Each stop that is tried takes this much longer than the last.
	stopGrowth = 1.04
	// brakeStep is the most time between the points of a stop.
	brakeStep = 0.025
	// brakeShare leaves room for a spline's error between those points.
	brakeShare = 0.99
	// Once a stop has seemed to keep the limits, the search ends at one that is mostGrowth times as long, or after mostChecked points.
	mostGrowth  = 3
	mostChecked = 20000
)

// rampShares are the shapes that are tried: the parts of a stop in which braking builds up, and eases off.
var rampShares = [...][2]float64{{.5, .5}, {.33, .33}, {.2, .2}, {.1, .1}, {.65, .35}, {.35, .65}, {.5, .2}, {.2, .5}, {.8, .2}, {.15, .85}, {.1, .35}}

// Brake returns a stop along the path that begins at a time, by slowing the path's clock, within the joints' braking limits.
// Its first points repeat what comes up to overlap before that, so that it can take the path's place at any moment from then on.
func (p *Path) Brake(joints []arm.Joint, at, overlap float64) *Path {
	at = inNanoseconds(at)
	if at <= p.Start() {
		return Through([]Point{restingAt(at, p.Points[0].Positions)})
	}
	points, state := p.from(inNanoseconds(at-overlap), at), p.At(at)
	length := shortestStop
	for j, joint := range joints {
		speed := math.Abs(state.Velocities[j])
		length = max(length, speed/joint.Acceleration, math.Sqrt(2*speed/joint.Jerk))
	}
	if stop := p.findStop(joints, at, length); stop != nil {
		return Through(append(points, stop...))
	}
	end := max(p.End(), at)
	return Through(append(p.from(points[0].Time, end), p.At(end)))
}

// findStop returns nil if no stop is quicker than the path's own end.
// If it can prove none within the limits, it takes the shortest that seemed so, since the arm must stop all the same.
func (p *Path) findStop(joints []arm.Joint, at, length float64) []Point {
	var shortest []Point
	for checked := 0; at+length < p.End(); length *= stopGrowth {
		for _, shares := range rampShares {
			if shortest != nil && (checked > mostChecked || length > mostGrowth*(shortest[len(shortest)-1].Time-at)) {
				return shortest
			}
			slowing := slowingOf(at, length, shares)
			if !p.seemsToAllow(slowing, joints) {
				continue
			}
			// Few points are quicker to send, but miss what the path does between them.
			var stop []Point
			for _, moments := range [...]func(phase) []float64{phase.evenMoments, p.ownMoments} {
				if stop = p.slowed(slowing, moments); Through(stop).keepsBrakingLimits(joints) {
					return stop
				}
				checked += len(stop)
			}
			if shortest == nil {
				shortest = stop
			}
		}
	}
	return nil
}

// Halt is Brake for an arm that has left its path: it slows down along the line that its joints are measured to follow.
func Halt(joints []arm.Joint, measured Point, at float64) *Path {
	const longest = 60
	end := Point{Time: measured.Time + longest, Positions: make([]float64, len(joints))}
	for j := range joints {
		end.Positions[j] = measured.Positions[j] + longest*measured.Velocities[j]
	}
	return Through([]Point{{Time: measured.Time, Positions: measured.Positions}, end}).Brake(joints, at, at-measured.Time)
}

// from returns the state at one time, and the points from then until just before another.
func (p *Path) from(start, until float64) []Point {
	points := []Point{p.At(start)}
	for _, point := range p.Points[p.after(start+shortestPiece):] {
		if point.Time > until-shortestPiece {
			break
		}
		points = append(points, p.At(point.Time))
	}
	return points
}

// A phase is a part of a stop. clock gives the path's time from the time since the phase's start.
type phase struct {
	start, length float64
	clock         polynomial
}

// slowingOf takes the clock's rate from one to zero, with a trapezoid for its fall.
func slowingOf(start, length float64, shares [2]float64) (phases [3]phase) {
	rise, ease := shares[0]*length, shares[1]*length
	peak, clock := 1/(length-rise/2-ease/2), polynomial{start, 1}
	for i, part := range [...][2]float64{{rise, -peak / rise}, {max(length-rise-ease, 0), 0}, {ease, peak / ease}} {
		clock[3] = part[1] / 6
		phases[i] = phase{start, part[0], clock}
		start, clock = start+part[0], clock.around(part[0])
	}
	return phases
}

func (ph phase) steps(atLeast int) int {
	if ph.length < shortestPiece {
		return 0
	}
	return max(int(math.Ceil(ph.length/brakeStep)), atLeast)
}

// under returns a joint's position, velocity, acceleration and jerk by the chain rule, given curves around the same moment.
func (p polynomial) under(clock polynomial) (position, velocity, acceleration, jerk float64) {
	rate, change := clock[1], 2*clock[2]
	return p[0], p[1] * rate, 2*p[2]*rate*rate + p[1]*change, 6*(p[3]*rate*rate*rate+p[2]*rate*change) + 6*p[1]*clock[3]
}

// seemsToAllow only samples, to turn most stops down quickly.
func (p *Path) seemsToAllow(slowing [3]phase, joints []arm.Joint) bool {
	for _, ph := range slowing {
		steps := ph.steps(4)
		for step := steps; step >= 0 && steps > 0; step-- {
			clock := ph.clock.around(ph.length * float64(step) / float64(steps))
			next := p.after(clock[0])
			for j := range joints {
				_, _, acceleration, jerk := p.around(clock[0], next, j).under(clock)
				if math.Abs(acceleration) > brakeShare*joints[j].Acceleration || math.Abs(jerk) > brakeShare*joints[j].Jerk {
					return false
				}
			}
		}
	}
	return true
}

// evenMoments counts from the phase's start, and leaves out its end.
func (ph phase) evenMoments() (moments []float64) {
	for step, steps := 0, ph.steps(2); step < steps; step++ {
		moments = append(moments, ph.length*float64(step)/float64(steps))
	}
	return moments
}

// ownMoments adds those at which the slowed clock passes the path's own points, where its jerk may jump.
func (p *Path) ownMoments(ph phase) []float64 {
	moments, end := []float64{0}, ph.clock.around(ph.length)[0]
	if ph.length < shortestPiece {
		return nil
	}
	for next := p.after(ph.clock[0]); next < len(p.Points) && p.Points[next].Time < end; next++ {
		passes := float64(sort.Search(int(ph.length*1e9), func(nanoseconds int) bool {
			return ph.clock.around(float64(nanoseconds) / 1e9)[0] >= p.Points[next].Time
		})) / 1e9
		if passes-moments[len(moments)-1] >= shortestPiece && ph.length-passes >= shortestPiece {
			moments = append(moments, passes)
		}
	}
	for _, even := range ph.evenMoments() {
		if i, found := slices.BinarySearch(moments, even); !found && even-moments[i-1] >= shortestPiece && (i == len(moments) || moments[i]-even >= shortestPiece) {
			moments = slices.Insert(moments, i, even)
		}
	}
	return moments
}

func (p *Path) slowed(slowing [3]phase, moments func(phase) []float64) (points []Point) {
	for _, ph := range slowing {
		for _, moment := range moments(ph) {
			t := inNanoseconds(ph.start + moment)
			clock := ph.clock.around(t - ph.start)
			point, next := restingAt(t, make([]float64, len(p.Points[0].Positions))), p.after(clock[0])
			for j := range point.Positions {
				point.Positions[j], point.Velocities[j], point.Accelerations[j], _ = p.around(clock[0], next, j).under(clock)
			}
			points = append(points, point)
		}
	}
	last := slowing[2]
	return append(points, restingAt(inNanoseconds(last.start+last.length), p.At(last.clock.around(last.length)[0]).Positions))
}

func (p *Path) keepsBrakingLimits(joints []arm.Joint) bool {
	for i, piece := range p.pieces {
		length := p.Points[i+1].Time - p.Points[i].Time
		for j, joint := range joints {
			acceleration := piece[j].derivative().derivative()
			if _, found := acceleration.derivative().leaves(-joint.Jerk, joint.Jerk, 0, length); found {
				return false
			}
			if _, found := acceleration.leaves(-joint.Acceleration, joint.Acceleration, 0, length); found {
				return false
			}
		}
	}
	return true
}
