package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"iter"
	"slices"

	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
)

// page is the template's data.
type page struct {
	Report
	Style    template.CSS
	Outcomes []result.Outcome
	err      error
}

// HTML writes one page, which has no script and loads nothing.
func (r Report) HTML(to io.Writer) error {
	parsed, err := template.New("page").Funcs(template.FuncMap{
		"text": asText, "line": display.Escape, "percent": percent, "interval": interval, "useOf": useOf, "plural": result.Plural,
		"completed": func(c result.Counts) string { return fraction(c, result.Completion) },
		"at":        func(rate float64) string { return fmt.Sprintf("%.1f%%", 100*rate) },
		"span":      func(e *result.Estimate) float64 { return e.High - e.Low },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := &page{Report: r, Style: template.CSS(style), Outcomes: result.Outcomes}
	err = parsed.Execute(to, p)
	return cmp.Or(p.err, err)
}

// Ended yields an agent's trials that have.
func (p *page) Ended(agent string) iter.Seq[result.Trial] {
	return func(yield func(result.Trial) bool) {
		for trial, err := range p.Trials(agent) {
			if p.err = cmp.Or(p.err, err); err != nil || trial.Outcome != "" && !yield(trial) {
				return
			}
		}
	}
}

// Total counts an outcome over all agents.
func (p *page) Total(outcome result.Outcome) (total int) {
	for _, score := range p.Scores {
		total += score.Outcomes[outcome]
	}
	return total
}

// segment is a part of a stacked bar. Its outcome is empty for trials that were not run.
type segment struct {
	Outcome result.Outcome
	Count   int
	// Fits is set if it is wide enough for its number.
	Fits bool
}

// Segments divides a number of planned trials.
func (p *page) Segments(counts result.Counts, tasks int) []segment {
	planned := tasks * p.Repeats
	var all []segment
	left := planned
	for _, outcome := range append(slices.Clone(result.Outcomes), "") {
		count := counts[outcome]
		if outcome == "" {
			count = left
		}
		if left -= count; count > 0 {
			all = append(all, segment{outcome, count, count*20 >= planned})
		}
	}
	return all
}
