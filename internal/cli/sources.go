package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

// ledgerSet is the ledgers that a command line names. Each can be read more than once.
type ledgerSet struct {
	last  bool
	names []string
	files []*os.File
}

func (s *ledgerSet) register(command *cobra.Command) {
	addLastFlag(command, &s.last)
}

// open must be followed by close, also after an error.
func (s *ledgerSet) open(ctx context.Context, a *app, names []string) error {
	s.names = names
	if s.last {
		latest, err := a.latestPrivateLedger()
		if err != nil {
			return err
		}
		s.names = append(s.names, latest)
	}
	if len(s.names) == 0 {
		return errors.New("name a ledger, or pass --last for that of the latest writ run")
	}
	for _, name := range s.names {
		export, err := a.openLedger(ctx, name)
		if err != nil {
			return err
		}
		file, err := seekable(export)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		s.files = append(s.files, file)
	}
	return nil
}

// seekable takes over an export, and copies a stream to a file that has no name.
func seekable(export io.ReadCloser) (*os.File, error) {
	if file, ok := export.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, nil
		}
	}
	defer export.Close()
	spool, err := os.CreateTemp("", "writ-ledger-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(spool.Name()); err == nil {
		_, err = io.Copy(spool, export)
	}
	if err != nil {
		spool.Close()
		return nil, err
	}
	return spool, nil
}

func (s *ledgerSet) close() {
	for _, file := range s.files {
		file.Close()
	}
}

func (s *ledgerSet) each(use func(history.Source) error) error {
	for i, file := range s.files {
		err := use(func(visit func(ledger.Entry) error) error {
			if _, err := file.Seek(0, io.SeekStart); err != nil {
				return err
			}
			return timeline.Read(asUTF8(file), func(e ledger.Entry, _ []byte) error { return visit(e) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", s.names[i], err)
		}
	}
	return nil
}
