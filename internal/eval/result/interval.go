package result

import "math"

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959964

// Estimate is a rate, or a difference of rates, with its 95% confidence interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// sample adds up independent units. Trials of one task are not independent of each other, so over a suite the unit is a task.
type sample struct{ count, sum, squares float64 }

func (s *sample) add(value, times float64) {
	s.count, s.sum, s.squares = s.count+times, s.sum+times*value, s.squares+times*value*value
}

// rate is for units from 0 to 1. For units that are only 0 or 1 it is Agresti and Coull's interval.
func (s sample) rate() *Estimate { return s.estimate(0, z*z/2) }

// difference is for paired differences, from -1 to 1. For units that are only -1, 0 or 1 it is Bonett and Price's interval.
func (s sample) difference() *Estimate { return s.estimate(-1, 1) }

// estimate is Wald's interval after made-up units are added at both ends, which keeps a few units that agree from claiming certainty.
// It is nil for no units.
func (s sample) estimate(least, madeUp float64) *Estimate {
	if s.count == 0 {
		return nil
	}
	value := s.sum / s.count
	s.add(least, madeUp)
	s.add(1, madeUp)
	centre := s.sum / s.count
	half := z * math.Sqrt((s.squares/s.count-centre*centre)/s.count)
	return &Estimate{value, max(centre-half, least), min(centre+half, 1)}
}
