package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

func (a *app) ledgerAdminCommand() *cobra.Command {
	command := a.remote("admin [TENANT]", "Print who changed policies, secrets, keys and the like", func(ctx context.Context, c *client.Client, args []string) error {
		export, err := c.AdminLedger(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		defer export.Close()
		if a.asJSON {
			return a.exportLedger(export)
		}
		rows := [][]string{{"TIME", "BY", "ACT", "NAME", "DETAILS"}}
		err = timeline.Read(export, func(e ledger.Entry, _ []byte) error {
			var details []string
			for _, name := range slices.Sorted(maps.Keys(e.Metadata)) {
				if name != "by_key" {
					details = append(details, name+"="+e.Metadata[name])
				}
			}
			if e.Kind != ledger.Head && e.Kind != ledger.AdminStarted {
				rows = append(rows, []string{display.Time(e.Time), e.By, string(e.Kind), e.Name, strings.Join(details, " ")})
			}
			return nil
		})
		a.out.Table(rows)
		return err
	})
	command.Long = command.Short + ".\n\nWith --json it is an export with its signed head, which writ ledger verify checks."
	return command
}
