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
	if file, err := a.openInput(name); err == nil || !strings.HasPrefix(name, runPrefix) || strings.ContainsAny(name, "./") {
		return file, err
	}
	if dir, err := a.Machine.PrivateLedgerDir(); err == nil {
		if file, err := os.Open(filepath.Join(dir, name+exportSuffix)); err == nil {
			return file, nil
		}
	}
	p, _, err := locate(ctx, a, name, (*client.Client).Run)
	if err != nil {
		return nil, err
	}
	return p.Ledger(ctx, name)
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
