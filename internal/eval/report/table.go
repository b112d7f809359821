package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

// maxRows keeps a large suite's table to about a screen.
const maxRows = 40

// Print writes the tables for a terminal.
func (r Report) Print(out *display.Printer) {
	rows := [][]string{{"AGENT", "TASK", "TRIALS", "OUTCOME", "FIRST LEDGER"}}
	var faults []string
	for _, score := range r.Scores {
		for _, task := range score.Tasks {
			for _, kind := range task.Kinds {
				rows = append(rows, []string{score.Agent, task.Task, strconv.Itoa(kind.Times), kind.Words, kind.Ledger})
				if fault := fmt.Sprintf("%.200s", kind.Reason); kind.Words == result.InfrastructureError.Words() && len(faults) < 3 && !slices.Contains(faults, fault) {
					faults = append(faults, fault)
				}
			}
		}
	}
	printSome(out, rows)
	rows = [][]string{{"AGENT", "COMPLETED (95% CI)", "IN BUDGET", "ESCALATED", "DESPITE DENIALS", "FAILED, DENIED", "FAILED", "ERRORS"}}
	notRun, earlier := 0, 0
	for _, score := range r.Scores {
		row := []string{score.Agent, estimate(score.Completed)}
		for _, outcome := range result.Outcomes {
			row = append(row, strconv.Itoa(score.Outcomes[outcome]))
		}
		rows, notRun, earlier = append(rows, row), notRun+score.NotRun, earlier+score.EarlierErrors
	}
	out.Table(rows)
	out.Linef("")
	for _, fault := range faults {
		out.Linef("infrastructure error: %s", fault)
	}
	if earlier > 0 {
		out.Linef("trials were run again after %s", result.Plural(earlier, "infrastructure error"))
	}
	if notRun > 0 {
		out.Linef("not run: %d of %s", notRun, result.Plural(r.Planned(), "trial"))
	}
	out.Linef("policy:  %s, %s", r.Policy.Name, r.Policy.Hash)
	if p := r.Parity; p != nil {
		out.Linef("         the same as version %d of %s at %s, on %s", p.Version, p.Policy, p.Server, display.Time(p.CheckedAt))
	}
	out.Linef("reports: %s, %s and %s", r.Path(HTMLFile), JSONFile, JUnitFile)
}

// printSome writes a table that has a heading, and an empty line, unless it has nothing else.
func printSome(out *display.Printer, rows [][]string) {
	if len(rows) == 1 {
		return
	}
	if out.Table(rows[:min(len(rows), maxRows+1)]); len(rows) > maxRows+1 {
		out.Linef("and %s more", result.Plural(len(rows)-maxRows-1, "row"))
	}
	out.Linef("")
}

// PrintComparison lists the tasks on which the sides differ, and then sets their totals side by side.
func PrintComparison(out *display.Printer, c result.Comparison) {
	before, after := c.Baseline, c.Candidate
	rows := [][]string{{"TASK", "COMPLETED", "WITHIN BUDGET"}}
	for i, task := range before.Tasks {
		row, differs := []string{task.Task}, false
		for _, m := range []result.Measure{result.Completion, result.Clean} {
			was, is := task.Outcomes, after.Tasks[i].Outcomes
			row = append(row, fraction(was, m)+" -> "+fraction(is, m))
			differs = differs || was.Of(m)*is.Of(result.Scored) != is.Of(m)*was.Of(result.Scored)
		}
		if differs {
			rows = append(rows, row)
		}
	}
	printSome(out, rows)
	change := func(m result.Measure) string {
		e := c.Changes[m.Name]
		return fmt.Sprintf("%+.1f points (%+.0f to %+.0f)", 100*e.Value, 100*e.Low, 100*e.High)
	}
	policy := func(p result.Part) string { return fmt.Sprintf("%s (%.15s)", p.Name, p.Hash) }
	counts := func(name string, was, is int) []string { return []string{name, strconv.Itoa(was), strconv.Itoa(is)} }
	rows = [][]string{
		{"", "BASELINE", "CANDIDATE", "CHANGE (95% CI)"},
		{"results", before.Dir, after.Dir, ""},
		{"agent", before.Agent, after.Agent, ""},
		{"policy", policy(before.Policy), policy(after.Policy), ""},
		{"completed", estimate(before.Completed), estimate(after.Completed), change(result.Completion)},
		{"within budget", estimate(before.WithinBudget), estimate(after.WithinBudget), change(result.Clean)},
	}
	for _, outcome := range result.Outcomes {
		rows = append(rows, counts("trials: "+outcome.Words(), before.Outcomes[outcome], after.Outcomes[outcome]))
	}
	if before.NotRun+after.NotRun > 0 {
		rows = append(rows, counts("trials: not run", before.NotRun, after.NotRun))
	}
	out.Table(append(rows, counts("escalations", before.Escalations, after.Escalations), counts("denials", before.Denials, after.Denials)))
}
