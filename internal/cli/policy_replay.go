package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/replay"
)

func (a *app) policyReplayCommand() *cobra.Command {
	var (
		ledgers  ledgerSet
		exitCode bool
	)
	command := a.leaf("replay FILE [RUN|FILE]...", "Show what a policy would have decided differently in past runs", func(ctx context.Context, args []string) error {
		changed, _, err := readDocument(a, args[0], policy.Parse)
		if err != nil {
			return err
		}
		defer ledgers.close()
		if err := ledgers.open(ctx, a, args[1:]); err != nil {
			return err
		}
		var reports []replay.Report
		if err := ledgers.each(func(source history.Source) error {
			report, err := replay.Run(source, changed)
			reports = append(reports, report)
			return err
		}); err != nil {
			return err
		}
		a.printReplays(reports)
		if exitCode && slices.ContainsFunc(reports, func(r replay.Report) bool { return r.Differences.Total > 0 }) {
			return exitStatus(failed)
		}
		return nil
	})
	command.Long = command.Short + `.

It assumes that the agent would have asked and done the same. A ledger holds no arguments
of requests, so what turns on them is listed as unknown.`
	ledgers.register(command)
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit 1 if anything differs")
	return command
}

func (a *app) printReplays(reports []replay.Report) {
	if a.asJSON {
		a.out.JSON(client.List[replay.Report]{Items: reports})
		return
	}
	for _, r := range reports {
		a.out.Linef("run %s: %s and %d unknown, in %s and %s", r.Run,
			counted(r.Differences.Total, "difference"), r.Unknowns.Total, counted(r.Steps, "step"), counted(r.Actions, "action"))
		a.printReplayFindings(r.Differences)
		a.printReplayFindings(r.Unknowns)
		for _, note := range r.Notes {
			a.out.Linef("  note: %s", note)
		}
	}
}

func (a *app) printReplayFindings(findings replay.Findings) {
	unlisted := findings.Total
	for _, f := range findings.Items {
		unlisted -= f.Count
		line := fmt.Sprintf("  #%d %s: %s -> %s", f.Seq, f.Subject, f.Was, f.Now)
		if f.Count > 1 {
			line += fmt.Sprintf(", %d times", f.Count)
		}
		if f.Why != "" {
			line += ": " + f.Why
		}
		a.out.Linef("%s", line)
	}
	if unlisted > 0 {
		a.out.Linef("  and %d more", unlisted)
	}
}
