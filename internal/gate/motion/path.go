// Package motion turns a goal into the path that the controller will follow, checks that
// against an envelope, and works out how to brake along it. It does no I/O. Times are in seconds.
package motion

import (
	"math"
	"slices"
	"sort"
)

// Point is the state of every joint at one time. Its velocities and accelerations may be nil.
type Point struct {
	Time                                 float64
	Positions, Velocities, Accelerations []float64
}

func restingAt(time float64, positions []float64) Point {
	return Point{time, positions, make([]float64, len(positions)), make([]float64, len(positions))}
}

// Path is a spline through its points, as the controller interpolates it. Before and after them it is at rest.
type Path struct {
	Points []Point
	// pieces has, for each pair of neighbours, a curve for each joint.
	pieces [][]polynomial
}

// Through takes points in order of time.
func Through(points []Point) *Path {
	p := &Path{Points: points, pieces: make([][]polynomial, len(points)-1)}
	for i := range p.pieces {
		p.pieces[i] = make([]polynomial, len(points[i].Positions))
		for joint := range p.pieces[i] {
			p.pieces[i][joint] = joining(points[i], points[i+1], joint)
		}
	}
	return p
}

// Start returns the time of the first point, which is zero or earlier for a planned path.
func (p *Path) Start() float64 { return p.Points[0].Time }

// End returns the time of the last point.
func (p *Path) End() float64 { return p.Points[len(p.Points)-1].Time }

// Until returns the path with enough rest at its end to last until a time.
func (p *Path) Until(t float64) *Path {
	if t < p.End()+shortestPiece {
		return p
	}
	return Through(append(slices.Clip(p.Points), p.At(inNanoseconds(t))))
}

// after returns the index of the first point that is later than t.
func (p *Path) after(t float64) int {
	return sort.Search(len(p.Points), func(i int) bool { return p.Points[i].Time > t })
}

// around returns one joint's curve with its time counted from t, given p.after(t).
func (p *Path) around(t float64, next, joint int) polynomial {
	if next == 0 || next == len(p.Points) {
		return polynomial{p.Points[max(next-1, 0)].Positions[joint]}
	}
	return p.pieces[next-1][joint].around(t - p.Points[next-1].Time)
}

// At returns the state at a time.
func (p *Path) At(t float64) Point {
	point, next := restingAt(t, make([]float64, len(p.Points[0].Positions))), p.after(t)
	for joint := range point.Positions {
		local := p.around(t, next, joint)
		point.Positions[joint], point.Velocities[joint], point.Accelerations[joint] = local[0], local[1], 2*local[2]
	}
	return point
}

// Nearest returns the positions, up to lag before a time, that are closest to those measured. An arm that trails is still on its path.
func (p *Path) Nearest(measured []float64, t, lag float64) []float64 {
	planned := p.At(t - lag/2)
	var along, speed float64
	for joint, position := range measured {
		along += (position - planned.Positions[joint]) * planned.Velocities[joint]
		speed += planned.Velocities[joint] * planned.Velocities[joint]
	}
	if speed == 0 {
		return planned.Positions
	}
	return p.At(planned.Time + min(max(along/speed, -lag/2), lag/2)).Positions
}

// inNanoseconds rounds a time as a message will.
func inNanoseconds(t float64) float64 { return math.Round(t*1e9) / 1e9 }
