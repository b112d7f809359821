package motion_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/golang/geo/r3"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/gate/gatetest"
	"github.com/writ-sandbox/writ/internal/gate/motion"
)

var (
	boom = gatetest.Boom()
	home = []float64{0, 0.2, 0}
)

// randomGoal has positions, and by its order velocities and accelerations.
func randomGoal(random *rand.Rand, order int) (goal []motion.Point) {
	around := func(middle, spread float64) float64 { return middle + spread*(2*random.Float64()-1) }
	for i, last := 0, random.IntN(3); i <= last; i++ {
		moving := float64(min(last-i, 1))
		fields := [3][]float64{{around(0, 0.6), around(0.2, 0.1), 0}, {around(0, 0.5) * moving, around(0, 0.1) * moving, 0}, {around(0, 0.5) * moving, 0, 0}}
		clear(fields[order:])
		goal = append(goal, motion.Point{Time: float64(2*i+2) - random.Float64()/2, Positions: fields[0], Velocities: fields[1], Accelerations: fields[2]})
	}
	return goal
}

func admit(t *testing.T, path *motion.Path, c capability.Capability) *motion.Violation {
	t.Helper()
	envelope, err := motion.Prepare(c)
	if err != nil {
		t.Fatal(err)
	}
	_, violation := motion.Admit(t.Context(), boom, path, []motion.Envelope{envelope})
	return violation
}

// spare is the slow and obvious way to find how far a path keeps beyond the margin of a box.
func spare(path *motion.Path, box capability.Box) float64 {
	least := math.Inf(1)
	for time := path.Start(); time < path.End(); time += 0.002 {
		state := path.At(time)
		for _, body := range boom.Place(state.Positions, state.Velocities, nil) {
			for along := 0.0; along <= 1 && (along == 0 || body.From != body.To); along += 1.0 / 64 {
				p := body.From.Add(body.To.Sub(body.From).Mul(along))
				nearest := r3.Vector{X: min(max(p.X, box.Min[0]), box.Max[0]), Y: min(max(p.Y, box.Min[1]), box.Max[1]), Z: min(max(p.Z, box.Min[2]), box.Max[2])}
				least = min(least, p.Distance(nearest)-body.Radius-boom.Margin(body.Speed))
			}
		}
	}
	return least
}

func TestTheCheckAgreesWithDenseSampling(t *testing.T) {
	random, verdicts := rand.New(rand.NewPCG(3, 3)), map[bool]int{}
	for i := range 120 {
		path := motion.Plan(boom.Joints, home, randomGoal(random, 1+i%3))
		// A speck, which a check that only sampled would step over.
		at := [3]float64{0.3 + 0.5*random.Float64(), 0.6*random.Float64() - 0.3, 0.03 + 0.03*random.Float64()}
		speck := capability.Box{Min: at, Max: [3]float64{at[0] + 1e-3, at[1] + 1e-3, at[2] + 1e-3}}
		violation := admit(t, path, capability.Capability{
			MaxSpeed: 5, KeepOut: []capability.Box{speck}, Workspace: []capability.Box{{Min: [3]float64{-2, -2, -2}, Max: [3]float64{2, 2, 2}}},
		})
		if left := spare(path, speck); (violation == nil && left < 0) || (violation != nil && left > 0.0015) {
			t.Errorf("goal %d has %g m to spare, and got %v", i, left, violation)
		}
		verdicts[violation == nil]++
	}
	if verdicts[true] < 20 || verdicts[false] < 20 {
		t.Errorf("the verdicts are one-sided: %v", verdicts)
	}
}

func TestAWorkspaceIsAllOfItsBoxesTogether(t *testing.T) {
	near := capability.Box{Min: [3]float64{-0.2, -0.5, -0.2}, Max: [3]float64{0.5, 0.9, 0.2}}
	far := capability.Box{Min: [3]float64{0.5, -0.2, -0.2}, Max: [3]float64{0.9, 0.2, 0.2}}
	for turn, limit := range map[float64]string{0.15: "", 1.4: motion.Workspace} {
		path := motion.Plan(boom.Joints, home, []motion.Point{{Time: 3, Positions: []float64{turn, 0.2, 0}}})
		if v := admit(t, path, capability.Capability{MaxSpeed: 5, Workspace: []capability.Box{near, far}}); (v == nil) != (limit == "") || (v != nil && v.Limit != limit) {
			t.Errorf("a turn to %g got %v", turn, v)
		}
	}
}

func TestPlanningKeepsTheControllersPath(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for i := range 60 {
		goal := randomGoal(random, 1+i%3)
		asked := motion.Through(slices.Concat([]motion.Point{{Positions: home, Velocities: make([]float64, 3), Accelerations: make([]float64, 3)}}, goal))
		var line [][]float64
		for time := 0.0; time < asked.End()+0.001; time += 0.001 {
			line = append(line, asked.At(time).Positions)
		}
		path := motion.Plan(boom.Joints, home, goal)
		for time := path.Start(); time < path.End(); time += 0.03 {
			pose := path.At(time).Positions
			if !slices.ContainsFunc(line, func(p []float64) bool { return math.Hypot(p[0]-pose[0], p[1]-pose[1]) < 0.001 }) {
				t.Fatalf("goal %d is at %v after %g s, which is off its path", i, pose, time)
			}
		}
	}
}

func TestManyPointsOnOneLineAreOneMotion(t *testing.T) {
	var goal []motion.Point
	for i := range 101 {
		goal = append(goal, motion.Point{Time: float64(i) / 50, Positions: []float64{0.005 + float64(i)/100, 0.2, 0}})
	}
	path := motion.Plan(boom.Joints, home, goal)
	if violation := admit(t, path, gatetest.Envelope("")); violation != nil || path.End() > 2.3 || !slices.Equal(path.Points[0].Positions, home) {
		t.Errorf("it runs from %v until %g s: %v", path.Points[0].Positions, path.End(), violation)
	}
}

func TestBrakingTakesOverSmoothlyAndKeepsItsLimits(t *testing.T) {
	const h = 0.001
	random := rand.New(rand.NewPCG(5, 5))
	for i := range 300 {
		path := motion.Plan(boom.Joints, home, randomGoal(random, 1+i%3))
		at := path.Start() - 0.05 + (path.End()-path.Start()+0.1)*random.Float64()
		stop := path.Brake(boom.Joints, at, 0.02)
		spliced := func(time float64) []float64 {
			if time < at-0.01 {
				return path.At(time).Positions
			}
			return stop.At(time).Positions
		}
		if stop.End()-at > 0.6 || stop.End() < at-1e-9 {
			t.Errorf("stop %d takes %g s", i, stop.End()-at)
		}
		for time := at - 0.02; time < stop.End()+0.01; time += h {
			p := [4][]float64{spliced(time), spliced(time + h), spliced(time + 2*h), spliced(time + 3*h)}
			for j := range 2 {
				acceleration, jerk := (p[0][j]-2*p[1][j]+p[2][j])/(h*h), (p[3][j]-3*p[2][j]+3*p[1][j]-p[0][j])/(h*h*h)
				if !(math.Abs(acceleration) <= 4 && math.Abs(jerk) <= 40.01) {
					t.Fatalf("stop %d has %g rad/s² and %g rad/s³ after %g s", i, acceleration, jerk, time-at)
				}
			}
		}
	}
}

// rippling turns at 0.2 rad/s for 12 s. Each joint's jerk flips between 31 and -31 rad/s³ every point or two, in a phase of its own.
func rippling(step float64) (goal []motion.Point) {
	point := motion.Point{Time: 1, Positions: []float64{0.1, 0.2, 0.02}, Velocities: []float64{0.2, 0, 0}, Accelerations: make([]float64, 3)}
	for i := range int(12 / step) {
		goal = append(goal, point)
		next := motion.Point{Time: point.Time + step, Positions: make([]float64, 3), Velocities: make([]float64, 3), Accelerations: make([]float64, 3)}
		for j := range 3 {
			var jerk float64
			if n := i - j; n >= 0 {
				jerk = [...]float64{31, -31, -31, 31}[n%4] * [...]float64{1, -1}[n/4%2]
			}
			p, v, a := point.Positions[j], point.Velocities[j], point.Accelerations[j]
			next.Positions[j], next.Velocities[j], next.Accelerations[j] = p+step*(v+step*(a/2+step*jerk/6)), v+step*(a+step*jerk/2), a+step*jerk
		}
		point = next
	}
	return append(goal, motion.Point{
		Time: point.Time + 1, Positions: []float64{point.Positions[0] + 0.1, 0.2, 0.02}, Velocities: make([]float64, 3), Accelerations: make([]float64, 3),
	})
}

func TestARippleInTheGoalDoesNotKeepItFromBraking(t *testing.T) {
	for _, step := range []float64{0.003, 0.00625, 0.0125, 0.02} {
		path := motion.Plan(boom.Joints, home, rippling(step))
		if v := admit(t, path, capability.Capability{MaxSpeed: 5, Workspace: []capability.Box{{Min: [3]float64{-2, -2, -2}, Max: [3]float64{2, 2, 2}}}}); v != nil {
			t.Fatal(v)
		}
		for at := 2.0; at < 4; at += 0.0437 {
			stop := path.Brake(boom.Joints, at, 0.02)
			if stop.End()-at > 0.6 {
				t.Fatalf("with points every %g s, the stop at %g s takes %g s", step, at, stop.End()-at)
			}
			const h = 0.0005
			for time := at; time < stop.End(); time += h {
				for j, before := range stop.At(time).Accelerations {
					if jerk := (stop.At(time + h).Accelerations[j] - before) / h; !(math.Abs(jerk) <= 40.01) {
						t.Fatalf("with points every %g s, the stop at %g s has %g rad/s³", step, at, jerk)
					}
				}
			}
		}
	}
}
