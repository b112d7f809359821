//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// samples are the times of one operation.
type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() time.Duration { return s.quantile(0.5) }

func (s samples) String() string {
	return fmt.Sprintf("%s (%s)", brief(s.median()), brief(s.quantile(0.99)))
}

func brief(d time.Duration) string {
	if d < 100*time.Microsecond {
		return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
}

// operation does one thing, and returns how long the part that counts took.
type operation func() (time.Duration, error)

func timed(work func() error) operation {
	return func() (time.Duration, error) {
		start := time.Now()
		err := work()
		return time.Since(start), err
	}
}

// takeTurns runs the operations in rotation, so that all meet the same noise. The first round only warms up.
func takeTurns(rounds int, operations ...operation) ([]samples, error) {
	all := make([]samples, len(operations))
	for round := range rounds + 1 {
		for i, operate := range operations {
			took, err := operate()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				all[i] = append(all[i], took)
			}
		}
	}
	return all, nil
}

type table [][6]string

// compare adds the ratio of two medians. A target of zero is none.
func (t *table) compare(work string, ours samples, peer string, theirs samples, target float64) {
	t.ratio(work, ours.String(), peer, theirs.String(), float64(ours.median())/float64(theirs.median()), target)
}

func (t *table) ratio(work, ours, peer, theirs string, ratio, target float64) {
	goal := ""
	if target > 0 {
		goal = fmt.Sprintf("at most %gx: %s", target, verdict(ratio <= target))
	}
	*t = append(*t, [6]string{work, ours, peer, theirs, fmt.Sprintf("%.2fx", ratio), goal})
}

// rates compares how much each side does in a second, where more is better.
func (t *table) rates(work string, ours samples, peer string, theirs samples, amount float64, unit string, target float64) {
	rate := func(s samples) string {
		return fmt.Sprintf("%.0f %s (%.0f)", amount/s.median().Seconds(), unit, amount/s.quantile(0.99).Seconds())
	}
	ratio := float64(theirs.median()) / float64(ours.median())
	*t = append(*t, [6]string{work, rate(ours), peer, rate(theirs), fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("at least %gx: %s", target, verdict(ratio >= target))})
}

func (t *table) limit(work string, value, limit float64, unit string) {
	*t = append(*t, [6]string{work, fmt.Sprintf("%.3g%s", value, unit), "", "", "", fmt.Sprintf("under %g%s: %s", limit, unit, verdict(value < limit))})
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func (t table) print(to io.Writer) error {
	aligned := tabwriter.NewWriter(to, 0, 0, 1, ' ', 0)
	head := table{{"Work", "Writ", "Beside", "Its figure", "Ratio", "Target"}, {"---", "---", "---", "---", "---", "---"}}
	for _, row := range append(head, t...) {
		for _, cell := range row {
			fmt.Fprintf(aligned, "| %s\t", cell)
		}
		fmt.Fprintln(aligned, "|")
	}
	return aligned.Flush()
}
