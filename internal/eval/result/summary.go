package result

import "slices"

// Counts has the number of trials with each outcome.
type Counts map[Outcome]int

// Measure picks the outcomes that a rate is of.
type Measure struct {
	Name string
	Has  func(Outcome) bool
}

// The measures.
var (
	Completion = Measure{"completed", Outcome.IsCompleted}
	Clean      = Measure{"within-budget", func(o Outcome) bool { return o == WithinBudget }}
	Scored     = Measure{"scored", func(o Outcome) bool { return o != InfrastructureError }}
)

// Of counts the trials that a measure has.
func (c Counts) Of(m Measure) (count int) {
	for outcome, times := range c {
		if m.Has(outcome) {
			count += times
		}
	}
	return count
}

// rate leaves infrastructure errors out. There is none unless a trial was scored.
func (c Counts) rate(m Measure) (rate float64, exists bool) {
	scored := c.Of(Scored)
	return float64(c.Of(m)) / float64(max(scored, 1)), scored > 0
}

// Score adds up one agent's trials.
type Score struct {
	Agent    string `json:"agent"`
	Outcomes Counts `json:"outcomes"`
	NotRun   int    `json:"not_run"`
	// These count what happened in scored trials.
	Escalations int `json:"escalations"`
	Denials     int `json:"denials"`
	// EarlierErrors counts the infrastructure errors whose trials were run again.
	EarlierErrors int `json:"earlier_errors"`
	// These are means of the tasks' rates, and are nil if no trial was scored.
	Completed    *Estimate   `json:"completed"`
	WithinBudget *Estimate   `json:"within_budget"`
	Tasks        []TaskScore `json:"tasks"`
}

// Unscored counts the trials that say nothing of the agent.
func (s Score) Unscored() int { return s.NotRun + s.Outcomes[InfrastructureError] }

// TaskScore adds up one agent's trials of one task.
type TaskScore struct {
	Task      string    `json:"task"`
	Outcomes  Counts    `json:"outcomes"`
	Completed *Estimate `json:"completed"`
	// Kinds has each way in which they ended.
	Kinds []Kind `json:"-"`
}

// Kind is an outcome in words, with the reason and the ledger of the first trial that had it.
type Kind struct {
	Words, Reason, Ledger string
	Times                 int
}

// Scores has one for each agent. Their size does not depend on how often tasks are repeated.
func (s *Store) Scores() ([]Score, error) {
	scores := make([]Score, len(s.Agents))
	for i, agent := range s.Agents {
		score := Score{Agent: agent.Name, Outcomes: Counts{}}
		for t, err := range s.Trials(agent.Name) {
			if err != nil {
				return nil, err
			}
			score.add(t)
		}
		for j, task := range score.Tasks {
			var trials sample
			trials.add(1, float64(task.Outcomes.Of(Completion)))
			trials.add(0, float64(task.Outcomes.Of(Scored))-trials.count)
			score.Tasks[j].Completed = trials.rate()
		}
		score.Completed, score.WithinBudget = score.estimate(Completion), score.estimate(Clean)
		scores[i] = score
	}
	return scores, nil
}

func (s *Score) add(t Trial) {
	if t.Number == 1 {
		s.Tasks = append(s.Tasks, TaskScore{Task: t.Task, Outcomes: Counts{}})
	}
	if t.Outcome == "" {
		s.NotRun++
		return
	}
	task := &s.Tasks[len(s.Tasks)-1]
	s.Outcomes[t.Outcome]++
	task.Outcomes[t.Outcome]++
	if s.EarlierErrors += t.EarlierErrors; Scored.Has(t.Outcome) {
		s.Escalations, s.Denials = s.Escalations+t.Escalations, s.Denials+t.Denials
	}
	if at := slices.IndexFunc(task.Kinds, func(k Kind) bool { return k.Words == t.Words() }); at >= 0 {
		task.Kinds[at].Times++
	} else {
		task.Kinds = append(task.Kinds, Kind{t.Words(), t.Reason, t.Ledger, 1})
	}
}

func (s Score) estimate(m Measure) *Estimate {
	var tasks sample
	for _, task := range s.Tasks {
		if rate, exists := task.Outcomes.rate(m); exists {
			tasks.add(rate, 1)
		}
	}
	return tasks.rate()
}
