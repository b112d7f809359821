package result

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestSingleTrialsGiveTheTextbookIntervals(t *testing.T) {
	var rate, pairs sample
	rate.add(1, 81)
	rate.add(0, 182)
	// The adjusted rate is 82.92 of 266.84.
	if e := rate.rate(); math.Abs(e.Low-0.2552) > 1e-4 || math.Abs(e.High-0.3663) > 1e-4 {
		t.Errorf("81 of 263: %+v", e)
	}
	pairs.add(1, 12)
	pairs.add(-1, 2)
	pairs.add(0, 36)
	up, down := 13./52, 3./52
	half := 1.96 * math.Sqrt((up+down-(up-down)*(up-down))/52)
	if e := pairs.difference(); e.Value != 0.2 || math.Abs(e.Low-(up-down-half)) > 1e-4 || math.Abs(e.High-(up-down+half)) > 1e-4 {
		t.Errorf("12 up and 2 down of 50: %+v", e)
	}
}

func TestIntervalsCoverTheTruthWhenTasksAreRepeated(t *testing.T) {
	const suites = 1000
	random := rand.New(rand.NewPCG(1, 2))
	completed := func(chance float64, repeats int) (count int) {
		for range repeats {
			if random.Float64() < chance {
				count++
			}
		}
		return count
	}
	covers := func(e *Estimate, truth float64) float64 {
		return map[bool]float64{true: 1. / suites}[e.Low <= truth && truth <= e.High]
	}
	worstPooled := 1.
	// Each kind of suite draws its tasks' chances from a list. The candidate's chance is the square of the baseline's.
	for _, chances := range [][]float64{{0.5}, {0, 1}, {0.95, 0.95, 0.95, 0.95, 0}, {0.1, 0.3, 0.5, 0.7, 0.9}, {1, 1, 1, 1, 1, 1, 1, 1, 1, 0.4}} {
		var truth, change float64
		for _, chance := range chances {
			truth, change = truth+chance/float64(len(chances)), change+(chance*chance-chance)/float64(len(chances))
		}
		for _, size := range [][2]int{{5, 1}, {5, 20}, {20, 1}, {20, 10}, {100, 3}} {
			var ofRate, ofChange, ofPooled float64
			for range suites {
				before, after, pooled := Side{}, Side{}, sample{}
				for range size[0] {
					chance := chances[random.IntN(len(chances))]
					was, is := completed(chance, size[1]), completed(chance*chance, size[1])
					before.Tasks = append(before.Tasks, TaskScore{Outcomes: Counts{WithinBudget: was, Failed: size[1] - was, InfrastructureError: 1}})
					after.Tasks = append(after.Tasks, TaskScore{Outcomes: Counts{WithinBudget: is, Failed: size[1] - is}})
					pooled.add(1, float64(was))
					pooled.add(0, float64(size[1]-was))
				}
				c, err := Compare(before, after)
				if err != nil {
					t.Fatal(err)
				}
				ofRate += covers(before.estimate(Completion), truth)
				ofChange += covers(new(c.Changes[Completion.Name]), change)
				ofPooled += covers(pooled.rate(), truth)
			}
			if t.Logf("%v, %v: %.3f %.3f, pooled %.3f", chances, size, ofRate, ofChange, ofPooled); min(ofRate, ofChange) < 0.92 {
				t.Errorf("%v, %d tasks %d times: the coverage is %.3f for the rate, and %.3f for the change", chances, size[0], size[1], ofRate, ofChange)
			}
			worstPooled = min(worstPooled, ofPooled)
		}
	}
	if worstPooled > 0.5 {
		t.Errorf("these suites would not show up an interval that takes trials for independent: it covers %.3f", worstPooled)
	}
}

func TestAGateFailsAWorseOrAnUnfinishedCandidate(t *testing.T) {
	side := func(completed int, more Counts) Side {
		s := Side{Score: Score{Outcomes: more}}
		for i := range 20 {
			s.Tasks = append(s.Tasks, TaskScore{Outcomes: Counts{map[bool]Outcome{true: DespiteDenials, false: Failed}[i < completed]: 1}})
		}
		return s
	}
	for name, c := range map[string]struct {
		candidate Side
		gate      Gate
		passes    bool
	}{
		"no gate":             {side(1, nil), Gate{Measure: Completion}, true},
		"at the limit":        {side(17, nil), Gate{Completion, new(15.), false}, true},
		"past the limit":      {side(16, nil), Gate{Completion, new(15.), false}, false},
		"another measure":     {side(1, nil), Gate{Clean, new(0.), true}, true},
		"within the noise":    {side(18, nil), Gate{Completion, nil, true}, true},
		"beyond the noise":    {side(12, nil), Gate{Completion, nil, true}, false},
		"with trials missing": {side(20, Counts{InfrastructureError: 1}), Gate{Completion, nil, true}, false},
	} {
		comparison, err := Compare(side(20, nil), c.candidate)
		if err == nil {
			err = c.gate.Check(comparison)
		}
		if (err == nil) != c.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Compare(Side{tasks: []Part{{"a", "1"}}}, Side{tasks: []Part{{"a", "2"}}}); err == nil || err.Error() != "the two were not given the same tasks: task a has changed" {
		t.Error(err)
	}
}
