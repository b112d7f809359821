// Package report shows an evaluation's results. It reads one trial at a time, and whatever an agent wrote stays text.
package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/eval/result"
)

// The reports in a results directory.
const (
	JSONFile  = "report.json"
	JUnitFile = "junit.xml"
	HTMLFile  = "report.html"
)

const method = "Agresti-Coull, over the tasks' own rates"

// Report is a directory's results, added up.
type Report struct {
	*result.Store
	Scores []result.Score
}

// Of adds up the trials that have ended.
func Of(store *result.Store) (Report, error) {
	scores, err := store.Scores()
	return Report{store, scores}, err
}

// Save writes the reports beside the results.
func (r Report) Save() error {
	return errors.Join(r.save(JSONFile, r.JSON), r.save(JUnitFile, r.JUnit), r.save(HTMLFile, r.HTML))
}

func (r Report) save(name string, write func(io.Writer) error) error {
	file, err := os.Create(r.Path("." + name))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	buffered := bufio.NewWriter(file)
	if err := errors.Join(write(buffered), buffered.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), r.Path(name))
}

// JSON writes the manifest, the scores, and a line for each trial that has ended.
func (r Report) JSON(to io.Writer) error {
	head, err := json.MarshalIndent(struct {
		result.Manifest
		Method string         `json:"interval_method"`
		Scores []result.Score `json:"scores"`
	}{r.Manifest, method, r.Scores}, "", "  ")
	if err != nil {
		return err
	}
	out := display.To(to)
	for line := range bytes.SplitSeq(append(bytes.TrimSuffix(head, []byte("\n}")), ",\n  \"trials\": ["...), []byte("\n")) {
		out.JSONLine(line)
	}
	lead := "    "
	for _, agent := range r.Agents {
		for trial, err := range r.Trials(agent.Name) {
			line, encodeErr := json.Marshal(trial)
			if err = errors.Join(err, encodeErr); err != nil {
				return err
			}
			if trial.Outcome != "" {
				out.JSONLine(append([]byte(lead), line...))
				lead = "   ,"
			}
		}
	}
	out.Linef("  ]")
	out.Linef("}")
	return out.Err()
}

// asText keeps lines and tabs, and spells every other control character.
func asText(text string) string {
	var escaped strings.Builder
	for text != "" {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			return escaped.String() + display.Escape(text)
		}
		escaped.WriteString(display.Escape(text[:end]) + text[end:end+1])
		text = text[end+1:]
	}
	return escaped.String()
}

// percent keeps 0% and 100% for none and all.
func percent(rate float64) string {
	if rate > 0 && rate < 0.005 || rate >= 0.995 && rate < 1 {
		return fmt.Sprintf("%.1f%%", min(max(100*rate, 0.1), 99.9))
	}
	return fmt.Sprintf("%.0f%%", 100*rate)
}

func interval(e *result.Estimate) string { return fmt.Sprintf("%.0f-%.0f%%", 100*e.Low, 100*e.High) }

func estimate(e *result.Estimate) string {
	if e == nil {
		return "-"
	}
	return fmt.Sprintf("%s (%s)", percent(e.Value), interval(e))
}

// fraction leaves infrastructure errors out.
func fraction(c result.Counts, m result.Measure) string {
	return fmt.Sprintf("%d/%d", c.Of(m), c.Of(result.Scored))
}
