package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/transfer"
)

type savedScreenshot struct {
	Seq    int64  `json:"seq"`
	File   string `json:"file"`
	Denied string `json:"denied"`
}

func (a *app) ledgerScreenshotsCommand() *cobra.Command {
	var ledgers ledgerSet
	command := a.leaf("screenshots DIR [RUN|FILE]", "Save the screenshots of a run's denials, each as DIR/ENTRY.jpg", func(ctx context.Context, args []string) error {
		if ledgers.last == (len(args) == 2) {
			return withHint(errors.New("name one directory and one ledger"), "for example: writ ledger screenshots shots --last")
		}
		defer ledgers.close()
		if err := ledgers.open(ctx, a, args[1:]); err != nil {
			return err
		}
		var saved client.List[savedScreenshot]
		err := ledgers.each(func(source history.Source) error {
			return source(func(e ledger.Entry) error {
				if len(e.Screenshot) == 0 {
					return nil
				}
				if http.DetectContentType(e.Screenshot) != "image/jpeg" {
					a.notes.Linef("writ: entry %d is left out: its screenshot is not a JPEG", e.Seq)
					return nil
				}
				file, err := saveScreenshot(args[0], e)
				if err == nil {
					saved.Items = append(saved.Items, savedScreenshot{e.Seq, file, history.Describe(e.Action)})
				}
				return err
			})
		})
		if len(saved.Items) > 0 || a.asJSON && err == nil {
			printList(a, saved, "FILE DENIED", func(s savedScreenshot) []string { return []string{s.File, s.Denied} })
		} else if err == nil {
			a.notes.Linef("writ: the ledger has no screenshot")
		}
		return err
	})
	ledgers.register(command)
	return command
}

// saveScreenshot takes nothing of the file's name from the ledger but a number.
func saveScreenshot(dir string, e ledger.Entry) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	name := filepath.Join(dir, fmt.Sprintf("%d.jpg", e.Seq))
	file, err := transfer.PrepareFile(name)
	if err != nil {
		return "", err
	}
	return name, errors.Join(file.Fill(bytes.NewReader(e.Screenshot), 0o666), file.Close())
}
