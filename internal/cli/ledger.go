package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

func (a *app) ledgerCommand() *cobra.Command {
	return group("ledger", "Read and verify the record of a run",
		a.ledgerReader("show [RUN|FILE]", "Print a ledger as a timeline", a.showLedger),
		a.ledgerReader("export [RUN]", "Print a ledger as JSON Lines, with its signed head", a.exportLedger),
		a.leaf("follow RUN", "Print a ledger, and then each new entry", a.followLedger),
		a.leaf("list", "List your running writ runs and the server's runs, newest first", a.listRuns),
		a.leaf("status RUN", "Print a run's state, labels, budget and spending", a.showRunStatus),
		a.ledgerAdminCommand(),
		a.ledgerAtCommand(),
		a.ledgerScreenshotsCommand(),
		a.verifyCommand())
}

func (a *app) ledgerReader(usage, summary string, use func(export io.Reader) error) *cobra.Command {
	var last bool
	command := a.leaf(usage, summary, func(ctx context.Context, args []string) error {
		name, export, err := a.openOneLedger(ctx, args, last)
		if err != nil {
			return err
		}
		defer export.Close()
		if err := use(asUTF8(export)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	addLastFlag(command, &last)
	return command
}

func (a *app) showLedger(export io.Reader) error {
	if a.asJSON {
		return a.printEntries(export)
	}
	return timeline.Show(a.out, export, time.Local)
}

// printEntries keeps screenshots off a terminal, where one would fill many screens.
func (a *app) printEntries(export io.Reader) error {
	_, isTerminal := relay.TerminalFD(a.Stdout)
	return timeline.Read(export, func(e ledger.Entry, line []byte) (err error) {
		if isTerminal && len(e.Screenshot) > 0 {
			type shortened struct {
				ledger.Entry
				Screenshot string `json:"screenshot"`
			}
			if line, err = json.Marshal(shortened{e, "(left out on a terminal: see writ ledger screenshots)"}); err != nil {
				return err
			}
		}
		a.out.JSONLine(line)
		return a.out.Err()
	})
}

// exportLedger keeps every byte, which the chain depends on, unless a terminal would act on them.
func (a *app) exportLedger(export io.Reader) error {
	if _, isTerminal := relay.TerminalFD(a.Stdout); isTerminal {
		return a.printEntries(export)
	}
	_, err := io.Copy(a.Stdout, export)
	return err
}
