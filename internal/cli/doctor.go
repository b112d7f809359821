package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

func (a *app) doctorCommand() *cobra.Command {
	var fix bool
	command := a.leaf("doctor", "Say what this machine lacks to run sandboxes", func(ctx context.Context, _ []string) error {
		ctx, signals := relay.CatchSignals(ctx)
		defer signals.Release()
		if fix {
			profile, err := a.Machine.Mend(ctx)
			if err != nil {
				return err
			}
			if profile != "" {
				// Checks made under sudo would say nothing about the user.
				a.print(map[string]string{"profile": profile}, "Installed and loaded "+profile+". Now run writ doctor as the user who will run sandboxes.")
				return nil
			}
			a.notes.Linef("writ: this machine needs no AppArmor profile, so --fix has nothing to do")
		}
		findings, err := a.Machine.Examine(ctx)
		if err != nil {
			return outcome(ctx, client.Exit{}, err)
		}
		return a.printFindings(findings)
	})
	command.Flags().BoolVar(&fix, "fix", false, "install the AppArmor profile that Ubuntu 24.04 needs (as root)")
	return command
}

func (a *app) printFindings(findings []Finding) error {
	var rows [][]string
	for _, finding := range findings {
		rows = append(rows, []string{finding.Status, finding.Check, finding.Detail})
		if finding.Remedy != "" {
			rows = append(rows, []string{"", "", "to mend it: " + finding.Remedy})
		}
	}
	a.printRows(client.List[Finding]{Items: findings}, rows)
	if slices.ContainsFunc(findings, func(finding Finding) bool { return finding.Status == "failed" }) {
		return exitStatus(failed)
	}
	return nil
}
