package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/history"
)

func (a *app) ledgerAtCommand() *cobra.Command {
	var ledgers ledgerSet
	command := a.leaf("at TIME [RUN|FILE]", "Print what a run could do at one moment", func(ctx context.Context, args []string) error {
		if ledgers.last == (len(args) == 2) {
			return withHint(errors.New("name one moment and one ledger"), "for example: writ ledger at step:40 --last, or writ ledger at '#40' FILE")
		}
		if args[0] == "now" {
			args[0] = time.Now().Format(time.RFC3339Nano)
		}
		moment, err := history.ParseMoment(args[0], time.Local)
		if err != nil {
			return err
		}
		defer ledgers.close()
		if err := ledgers.open(ctx, a, args[1:]); err != nil {
			return err
		}
		return ledgers.each(func(source history.Source) error {
			snapshot, err := history.At(source, moment)
			if err == nil {
				a.printSnapshot(snapshot)
			}
			return err
		})
	})
	command.Long = command.Short + `.

TIME is now, RFC 3339, a time of day, '#40' for just after entry 40, or step:40 for just
after the 40th step was granted. writ ledger show prints the last three.`
	ledgers.register(command)
	return command
}

func (a *app) printSnapshot(s history.Snapshot) {
	if a.asJSON {
		a.out.JSON(s)
		return
	}
	list := func(verb string, capabilities []capability.Capability) {
		for _, c := range capabilities {
			a.out.Linef("  %s %s", verb, c)
		}
		if len(capabilities) == 0 && verb == "may" {
			a.out.Linef("  holds nothing")
		}
	}
	until := func(deadline time.Time) string {
		if deadline.IsZero() {
			return ""
		}
		return fmt.Sprintf(", until %s (%s left)", deadline.Local().Format(time.DateTime), deadline.Sub(s.Time).Round(time.Second))
	}
	a.out.Linef("run %s at %s", s.Run, s.Time.Local().Format("2006-01-02 15:04:05.000 MST"))
	if s.Revoked {
		a.out.Linef("the run is REVOKED")
	} else if len(s.Sandboxes) == 0 {
		a.out.Linef("no sandbox is live")
	}
	if len(s.Labels) > 0 {
		a.out.Linef("labels: %s", strings.Join(s.Labels, ", "))
	}
	for _, sandbox := range s.Sandboxes {
		if sandbox.Paused {
			a.out.Linef("sandbox %s is paused or moving, and its lifetime waits; once it runs, outside any step", sandbox.ID)
		} else {
			a.out.Linef("sandbox %s, outside any step%s", sandbox.ID, until(sandbox.ExpiresAt))
		}
		list("may", sandbox.Standing)
	}
	for _, step := range s.Steps {
		a.out.Linef("step %d %q (%s) in %s%s", step.Number, step.Name, step.ID, step.Sandbox, until(step.ExpiresAt))
		if step.LentTo != "" {
			a.out.Linef("  lent to the command %s", step.LentTo)
		}
		list("may", step.Capabilities)
	}
	for _, p := range s.Pending {
		a.out.Linef("pending %q (%s) under the rule %s%s", p.Name, p.Step, p.Rule, until(p.ExpiresAt))
		a.out.Linef("  reason %q", p.Reason)
		list("asks for", p.Beyond)
	}
	if s.Within != nil {
		a.out.Linef("all but what was approved is cut to the run's own scope")
		list("within", *s.Within)
	}
	for _, c := range s.Forbid {
		a.out.Linef("forbidden: %s", c)
	}
	a.out.Table(budgetRows(s))
	for _, note := range s.Notes {
		a.out.Linef("note: %s", note)
	}
}

func budgetRows(s history.Snapshot) [][]string {
	rows := [][]string{{"BUDGET", "SPENT", "LEFT"}}
	counter := func(name string, spent int64, left *int64) {
		row := []string{name, fmt.Sprint(spent), "unlimited"}
		if left != nil {
			row[2] = fmt.Sprint(*left)
		}
		rows = append(rows, row)
	}
	counter("steps", s.Spent.Steps, s.Left.Steps)
	counter("requests", s.Spent.Requests, s.Left.Requests)
	counter("bytes_out", s.Spent.BytesOut, s.Left.BytesOut)
	counter("escalations", s.Spent.Escalations, s.Left.Escalations)
	for _, name := range slices.Sorted(maps.Keys(s.Left.Sums)) {
		rows = append(rows, []string{name, s.Spent.Sums[name].String(), s.Left.Sums[name].String()})
	}
	return rows
}
