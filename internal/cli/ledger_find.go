package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

const (
	exportSuffix = ".jsonl"
	runPrefix    = "run"
)

func addLastFlag(command *cobra.Command, last *bool) {
	command.Flags().BoolVar(last, "last", false, "take the latest writ run that has ended")
}

// openOneLedger also returns the name to use in errors.
func (a *app) openOneLedger(ctx context.Context, args []string, last bool) (name string, export io.ReadCloser, err error) {
	switch {
	case last == (len(args) == 1):
		err = errors.New("name one ledger, or pass --last for that of the latest writ run")
	case last:
		name, err = a.latestPrivateLedger()
	default:
		name = args[0]
	}
	if err == nil {
		export, err = a.openLedger(ctx, name)
	}
	return name, export, err
}

// openLedger looks for a file, then among the ledgers that writ run has kept, and then asks running writ runs and the server.
func (a *app) openLedger(ctx context.Context, name string) (io.ReadCloser, error) {
	if file, err := a.openInput(name); err == nil || !isRunID(name) {
		return file, err
	}
	if kept, found := a.keptLedger(name); found {
		return os.Open(kept)
	}
	p, _, err := locate(ctx, a, name, (*client.Client).Run)
	if err != nil {
		return nil, err
	}
	return p.Ledger(ctx, name)
}

func isRunID(name string) bool {
	return strings.HasPrefix(name, runPrefix) && !strings.ContainsAny(name, "./")
}

// keptLedger finds the file that a writ run left when it ended.
func (a *app) keptLedger(run string) (file string, found bool) {
	dir, err := a.Machine.PrivateLedgerDir()
	if err != nil || !isRunID(run) {
		return "", false
	}
	file = filepath.Join(dir, run+exportSuffix)
	_, err = os.Stat(file)
	return file, err == nil
}

// findRun is for what needs the run's control plane, which a writ run takes with it.
func (a *app) findRun(ctx context.Context, id string) (plane, client.Run, error) {
	if _, hasEnded := a.keptLedger(id); hasEnded {
		return plane{}, client.Run{}, withHint(errors.New("that writ run has ended"), "for its ledger: writ ledger show %s", id)
	}
	if !isRunID(id) {
		return plane{}, client.Run{}, withHint(fmt.Errorf("%.80q is not a run's ID", id), "writ ledger list shows them, and writ ledger show reads a file")
	}
	return locate(ctx, a, id, (*client.Client).Run)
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
