package motion

import "math"

// polynomial has its coefficients from the constant up.
type polynomial [6]float64

// joining is what joint_trajectory_controller puts between two points for one joint:
// a line, a cubic if both have velocities, and a quintic if both have accelerations too.
func joining(from, to Point, joint int) polynomial {
	h := to.Time - from.Time
	p, slope := from.Positions[joint], (to.Positions[joint]-from.Positions[joint])/h
	if from.Velocities == nil || to.Velocities == nil {
		return polynomial{p, slope}
	}
	v0, v1 := from.Velocities[joint], to.Velocities[joint]
	if from.Accelerations == nil || to.Accelerations == nil {
		return polynomial{p, v0, (3*slope - 2*v0 - v1) / h, (v0 + v1 - 2*slope) / (h * h)}
	}
	a0, a1 := from.Accelerations[joint]*h/2, to.Accelerations[joint]*h/2
	return polynomial{
		p, v0, a0 / h,
		(10*slope - 6*v0 - 4*v1 - 3*a0 + a1) / (h * h),
		(-15*slope + 8*v0 + 7*v1 + 3*a0 - 2*a1) / (h * h * h),
		(6*slope - 3*v0 - 3*v1 - a0 + a1) / (h * h * h * h),
	}
}

// around returns the same curve, with its time counted from t.
func (p polynomial) around(t float64) polynomial {
	for low := range len(p) - 1 {
		for i := len(p) - 2; i >= low; i-- {
			p[i] += t * p[i+1]
		}
	}
	return p
}

func (p polynomial) derivative() polynomial {
	return polynomial{p[1], 2 * p[2], 3 * p[3], 4 * p[4], 5 * p[5]}
}

// spread bounds how far the curve gets from its value at zero, within some time either side.
func (p polynomial) spread(within float64) (most float64) {
	for i := len(p) - 1; i > 0; i-- {
		most = (most + math.Abs(p[i])) * within
	}
	return most
}

func (p polynomial) magnitude(within float64) float64 { return math.Abs(p[0]) + p.spread(within) }

// leaves finds the first time between two at which the curve may be outside a range. It errs toward finding one, as it does for NaN.
func (p polynomial) leaves(low, high, from, to float64) (at float64, found bool) {
	const precision = 1e-5
	middle := (from + to) / 2
	local := p.around(middle)
	switch spread := local.spread(middle - from); {
	case low <= local[0]-spread && local[0]+spread <= high:
		return 0, false
	case !(spread > precision) || to-from < 1e-9:
		return middle, true
	}
	if at, found = p.leaves(low, high, from, middle); found {
		return at, true
	}
	return p.leaves(low, high, middle, to)
}
