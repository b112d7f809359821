package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/learn"
	"github.com/writ-sandbox/writ/internal/authority/replay"
)

func (a *app) policyLearnCommand() *cobra.Command {
	var (
		ledgers ledgerSet
		options learn.Options
	)
	command := a.leaf("learn [RUN|FILE]...", "Draft the narrowest policy under which past runs would have gone the same", func(ctx context.Context, args []string) error {
		defer ledgers.close()
		if err := ledgers.open(ctx, a, args); err != nil {
			return err
		}
		return a.learnPolicy(&ledgers, options)
	})
	command.Long = command.Short + `.

A step is granted whole or not at all, so the scope keeps what steps asked for, and comments
say what they used of it. standing and every_step are cut to what was used.`
	command.Example = `  writ policy learn --last > policy.yaml`
	ledgers.register(command)
	flags := command.Flags()
	flags.BoolVar(&options.Denials, "denials", false, "add what was refused, each under a comment")
	flags.BoolVar(&options.Used, "used", false, "cut the scope to what was used, for steps that will then ask for less")
	flags.BoolVar(&options.Wildcards, "wildcards", false, "write * for path segments that are numbers, UUIDs or long hex")
	return command
}

func (a *app) learnPolicy(ledgers *ledgerSet, options learn.Options) error {
	learner := learn.New(options)
	if err := ledgers.each(learner.Add); err != nil {
		return err
	}
	draft, err := learner.Draft()
	if err != nil {
		return err
	}
	if a.asJSON {
		a.out.JSON(draft)
	} else {
		for line := range strings.Lines(draft.YAML) {
			a.out.Linef("%s", strings.TrimSuffix(line, "\n"))
		}
	}
	// Runs under different policies, and --used, can give a draft that refuses something.
	return ledgers.each(func(source history.Source) error {
		report, err := replay.Run(source, draft.Policy)
		for _, f := range report.Differences.Items {
			if f.Was != replay.Denied && f.Now == replay.Denied {
				a.notes.Linef("writ: under this draft, run %s would go otherwise: %s: %s", report.Run, f.Subject, f.Why)
				a.notes.Linef("      writ policy replay lists every difference")
				break
			}
		}
		return err
	})
}
