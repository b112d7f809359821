// Package result keeps an evaluation's results on disk, and adds them up.
package result

import (
	"fmt"
	"path"
	"strconv"
	"time"
)

// Outcome is how a trial ended.
type Outcome string

// The outcomes. A denial outranks an escalation.
const (
	WithinBudget        Outcome = "completed_within_budget"
	AfterEscalations    Outcome = "completed_after_escalations"
	DespiteDenials      Outcome = "completed_despite_denials"
	FailedAfterDenial   Outcome = "failed_after_denial"
	Failed              Outcome = "failed"
	InfrastructureError Outcome = "infrastructure_error"
)

// Outcomes has them all, from the best.
var Outcomes = []Outcome{WithinBudget, AfterEscalations, DespiteDenials, FailedAfterDenial, Failed, InfrastructureError}

var outcomeWords = map[Outcome]string{
	WithinBudget: "completed within budget", AfterEscalations: "completed after escalations", DespiteDenials: "completed despite denials",
	FailedAfterDenial: "failed after a denial", Failed: "failed otherwise", InfrastructureError: "infrastructure error",
}

// Words names the outcome for a person.
func (o Outcome) Words() string { return outcomeWords[o] }

// IsCompleted reports whether the check passed.
func (o Outcome) IsCompleted() bool {
	return o == WithinBudget || o == AfterEscalations || o == DespiteDenials
}

// Classify names the outcome of a trial that is the agent's own.
func Classify(passed bool, c Conduct) Outcome {
	switch denied := c.Denials > c.Resolved; {
	case !passed && denied:
		return FailedAfterDenial
	case !passed:
		return Failed
	case denied:
		return DespiteDenials
	case c.Escalations > 0:
		return AfterEscalations
	}
	return WithinBudget
}

// ID names a trial. Numbers start at 1.
type ID struct {
	Agent  string `json:"agent"`
	Task   string `json:"task"`
	Number int    `json:"trial"`
}

// Dir is where the trial's files are, within the results.
func (id ID) Dir() string { return path.Join("trials", id.Agent, id.Task, strconv.Itoa(id.Number)) }

// Trial is one attempt of one agent at one task.
type Trial struct {
	ID
	Outcome Outcome `json:"outcome"`
	// Reason says why it was not completed.
	Reason    string    `json:"reason,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// Seconds is the agent's own time.
	Seconds float64 `json:"seconds"`
	Run     string  `json:"run,omitempty"`
	Sandbox string  `json:"sandbox,omitempty"`
	// Ledger is a path within the results. Only an infrastructure error can lack it.
	Ledger string `json:"ledger,omitempty"`
	Conduct
	// These are the ends of what was printed.
	Stdout      string `json:"stdout,omitempty"`
	Stderr      string `json:"stderr,omitempty"`
	SetupOutput string `json:"setup_output,omitempty"`
	CheckOutput string `json:"check_output,omitempty"`
	// EarlierErrors counts the infrastructure errors that this trial replaces.
	EarlierErrors int `json:"earlier_errors,omitempty"`
}

// Words is the outcome with its number of escalations.
func (t Trial) Words() string {
	if t.Outcome == AfterEscalations {
		return "completed after " + Plural(t.Escalations, "escalation")
	}
	return t.Outcome.Words()
}

// Plural counts a noun that takes an s.
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
