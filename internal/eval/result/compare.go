package result

import (
	"errors"
	"fmt"
	"slices"
)

// Side is one agent's results under one policy.
type Side struct {
	Dir    string `json:"dir"`
	Policy Part   `json:"policy"`
	Score
	tasks []Part
}

// Side returns an agent's results. The name may be empty if there is only one.
func (s *Store) Side(agent string) (Side, error) {
	scores, err := s.Scores()
	if err != nil {
		return Side{}, err
	}
	var names []string
	for _, score := range scores {
		if names = append(names, score.Agent); score.Agent == agent || agent == "" && len(scores) == 1 {
			return Side{s.Root, s.Policy, score, s.Tasks}, nil
		}
	}
	return Side{}, fmt.Errorf("write %s:AGENT, with one of the agents %v", s.Root, names)
}

// Comparison sets a candidate beside a baseline, task by task.
type Comparison struct {
	Version   int  `json:"version"`
	Baseline  Side `json:"baseline"`
	Candidate Side `json:"candidate"`
	// Changes has, by a measure's name, the candidate's rate less the baseline's, over the tasks that both were scored on.
	Changes map[string]Estimate `json:"changes"`
}

// Compare refuses sides whose tasks differ.
func Compare(baseline, candidate Side) (Comparison, error) {
	if why := difference("task", baseline.tasks, candidate.tasks); why != "" {
		return Comparison{}, fmt.Errorf("the two were not given the same tasks: %s", why)
	}
	place := map[string]int{}
	for i, task := range baseline.Tasks {
		place[task.Task] = i
	}
	candidate.Tasks = slices.SortedFunc(slices.Values(candidate.Tasks), func(a, b TaskScore) int { return place[a.Task] - place[b.Task] })
	c := Comparison{Version, baseline, candidate, map[string]Estimate{}}
	for _, m := range []Measure{Completion, Clean} {
		var pairs sample
		for i, task := range baseline.Tasks {
			before, hasBefore := task.Outcomes.rate(m)
			if after, hasAfter := candidate.Tasks[i].Outcomes.rate(m); hasBefore && hasAfter {
				pairs.add(after-before, 1)
			}
		}
		if pairs.count == 0 {
			return Comparison{}, errors.New("no task was scored on both sides")
		}
		c.Changes[m.Name] = *pairs.difference()
	}
	return c, nil
}

// Gate is what a candidate has to pass. Its zero value asks nothing.
type Gate struct {
	Measure Measure
	// MaxDrop is in percentage points.
	MaxDrop *float64
	// IfWorse fails a change whose whole interval is below zero.
	IfWorse bool
}

// Check also fails if trials have no score, since leaving out the bad ones would pass any candidate.
func (g Gate) Check(c Comparison) error {
	const rounding = 1e-9
	change, unscored := c.Changes[g.Measure.Name], c.Baseline.Unscored()+c.Candidate.Unscored()
	switch drop := -100 * change.Value; {
	case g.MaxDrop == nil && !g.IfWorse:
	case unscored > 0:
		return fmt.Errorf("there is no score for %s; run writ eval again to finish them", Plural(unscored, "trial"))
	case g.MaxDrop != nil && drop > *g.MaxDrop+rounding:
		return fmt.Errorf("the %s rate fell by %.1f points, which is more than %g", g.Measure.Name, drop, *g.MaxDrop)
	case g.IfWorse && change.High < 0:
		return fmt.Errorf("the %s rate fell by %.1f points, and by at least %.1f with 95%% confidence", g.Measure.Name, drop, -100*change.High)
	}
	return nil
}
