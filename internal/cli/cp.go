package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/transfer"
)

// place is a path in a sandbox or, if that is empty, on this machine.
type place struct{ sandbox, path string }

// parsePlace reads a colon as scp does: it names a sandbox only before any slash.
func parsePlace(text string) (place, error) {
	sandbox, path, found := strings.Cut(text, ":")
	switch {
	case text == "" || found && sandbox == "":
		return place{}, fmt.Errorf("%q names no sandbox or file", text)
	case !found || strings.Contains(sandbox, "/"):
		return place{path: text}, nil
	case path == "":
		return place{}, fmt.Errorf("%q needs a path after the colon", text)
	}
	return place{sandbox, path}, nil
}

func (a *app) copyCommand() *cobra.Command {
	var step, user string
	command := a.remote("cp SOURCE DESTINATION", "Copy files to or from a sandbox", func(ctx context.Context, c *client.Client, args []string) error {
		from, fromErr := parsePlace(args[0])
		to, toErr := parsePlace(args[1])
		if err := errors.Join(fromErr, toErr); err != nil {
			return err
		}
		if (from.sandbox == "") == (to.sandbox == "") {
			return withHint(errors.New("exactly one side must be SANDBOX:PATH"), "write a local name that has a colon as ./NAME")
		}
		return a.copy(ctx, c.Files(from.sandbox+to.sandbox, step).As(user), from, to)
	})
	command.Long = command.Short + `. One side is SANDBOX:PATH; the other is a local path, or - for
standard input or output. Directories are copied whole, as by cp -R.`
	command.Example = "  writ cp ./src $sandbox:/work\n  writ cp --step $step $sandbox:/tmp/out/report.pdf ."
	command.Flags().Var(flagValue(&step, "ID", parseName), "step", "use this open step's capabilities, not standing's")
	command.Flags().StringVar(&user, "user", "", "act as `NAME`: user, or root with the root capability")
	return command
}

func (a *app) copy(ctx context.Context, files client.Files, from, to place) (err error) {
	report := transfer.Report{Files: 1}
	switch {
	case to == place{path: standardStream}:
		return a.cat(ctx, files, from.path)
	case from == place{path: standardStream}:
		_, err = files.Write(ctx, to.path, io.NopCloser(a.Stdin), 0)
	case to.sandbox != "":
		report, err = transfer.Upload(ctx, files, from.path, to.path)
	default:
		// An interrupt leaves time to remove the partial file.
		ctx, signals := relay.CatchSignals(ctx)
		defer signals.Release()
		report, err = transfer.Download(ctx, files, from.path, to.path)
		err = outcome(ctx, client.Exit{}, err)
	}
	for _, skipped := range report.Skipped {
		a.notes.Linef("writ: skipped %s: %s", skipped.Path, skipped.Reason)
	}
	if err == nil && a.asJSON {
		a.out.JSON(report)
	}
	if err == nil && report.Skipped != nil {
		return exitStatus(failed)
	}
	return err
}

func (a *app) cat(ctx context.Context, files client.Files, path string) error {
	content, err := files.Read(ctx, path)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(a.Stdout, content)
	return err
}
