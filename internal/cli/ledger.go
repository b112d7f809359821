package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

const exportSuffix = ".jsonl"

func (a *app) ledgerCommand() *cobra.Command {
	return group("ledger", "Read and verify the record of a run",
		a.ledgerReader("show [RUN|FILE]", "Print a ledger as a timeline", a.showLedger),
		a.ledgerReader("export [RUN]", "Print a ledger as JSON Lines, with its signed head", a.exportLedger),
		a.leaf("follow RUN", "Print a ledger, and then each new entry", a.followLedger),
		a.leaf("list", "List your running writ runs and the server's runs, newest first", a.listRuns),
		a.leaf("status RUN", "Print a run's state, labels, budget and spending", a.showRunStatus),
		a.ledgerAtCommand(),
		a.verifyCommand())
}

func (a *app) ledgerReader(usage, summary string, use func(export io.Reader) error) *cobra.Command {
	var last bool
	command := a.leaf(usage, summary, func(ctx context.Context, args []string) error {
		if last == (len(args) == 1) {
			return errors.New("name one ledger, or pass --last for that of the latest writ run")
		}
		if last {
			latest, err := a.latestPrivateLedger()
			if err != nil {
				return err
			}
			args = []string{latest}
		}
		export, err := a.openLedger(ctx, args[0])
		if err != nil {
			return err
		}
		defer export.Close()
		if err := use(export); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		return nil
	})
	command.Flags().BoolVar(&last, "last", false, "take the latest writ run")
	return command
}

// openLedger looks for a file, then among the ledgers that writ run has kept, and then asks the server.
func (a *app) openLedger(ctx context.Context, name string) (io.ReadCloser, error) {
	if file, err := a.openInput(name); err == nil || strings.ContainsAny(name, "./") {
		return file, err
	}
	if dir, err := a.Machine.PrivateLedgerDir(); err == nil {
		if file, err := os.Open(filepath.Join(dir, name+exportSuffix)); err == nil {
			return file, nil
		}
	}
	c, err := connect()
	if err != nil {
		return nil, fmt.Errorf("%s is not a file, and the server cannot be asked: %w", name, err)
	}
	return c.Ledger(ctx, name)
}

func (a *app) latestPrivateLedger() (string, error) {
	dir, err := a.Machine.PrivateLedgerDir()
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	var latest os.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && filepath.Ext(entry.Name()) == exportSuffix && (latest == nil || info.ModTime().After(latest.ModTime())) {
			latest = info
		}
	}
	if latest == nil {
		return "", fmt.Errorf("writ run has left no ledger in %s", dir)
	}
	return filepath.Join(dir, latest.Name()), nil
}

func (a *app) showLedger(export io.Reader) error {
	if a.asJSON {
		return a.printEntries(export)
	}
	return timeline.Show(a.out, export, time.Local)
}

func (a *app) printEntries(export io.Reader) error {
	return timeline.Read(export, func(_ ledger.Entry, line []byte) error {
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
