package cli

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/wire/durable"
)

func (a *app) backupCommand() *cobra.Command {
	command := a.remote("backup FILE", "Save all that the server has stored, while it runs", a.backUp)
	command.Long = command.Short + `.

The file has the database, snapshots, images and volumes. It lacks the master key, without which
it cannot be restored: keep a copy of that apart from it. With - it goes to standard output.`
	return command
}

func (a *app) backUp(ctx context.Context, c *client.Client, args []string) error {
	if _, isTerminal := relay.TerminalFD(a.Stdout); isTerminal && args[0] == standardStream {
		return errors.New("a backup is not for a terminal: name a file, or use a pipe")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	archive, err := c.Backup(ctx)
	if err != nil {
		return err
	}
	defer archive.Close()
	save := func(to io.Writer) (err error) {
		if err = a.passBackup(io.TeeReader(archive, to)); errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the backup broke off; the server's log says why")
		}
		return err
	}
	if args[0] == standardStream {
		return save(a.Stdout)
	}
	if err := durable.ReplaceWith(args[0], save); err != nil {
		return err
	}
	a.print(map[string]string{"file": args[0]}, args[0]+" is saved. Restoring it takes the master key, which it lacks")
	return nil
}

// passBackup reads a backup to its end, and says what that has left out.
func (a *app) passBackup(archive io.Reader) error {
	members := tar.NewReader(archive)
	for header, err := members.Next(); err == nil; header, err = members.Next() {
		for lines := bufio.NewScanner(members); header.Name == "left-out.txt" && lines.Scan(); {
			a.notes.Linef("writ: left out of a volume: %s", lines.Text())
		}
		if header.Name == "seal" {
			_, err := io.Copy(io.Discard, archive)
			return err
		}
	}
	_, err := members.Next()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (a *app) restoreCommand() *cobra.Command {
	var at Places
	var check bool
	command := a.leaf("restore FILE", "Make a new server's state from a backup", func(ctx context.Context, args []string) error {
		return a.restore(ctx, args[0], at.withEnvironment(), check)
	})
	command.Long = command.Short + `.

Steps that were open are revoked, budgets count as spent, and each sandbox is paused at its latest
snapshot, or lost. Runs' keys, tokens and sessions stop working, and workers must join again.`
	command.Example = "  writ restore writ.tar --master-key master.key --data /var/lib/writ"
	at.register(command.Flags())
	a.configFlag(command, a.serveCommand)
	command.Flags().BoolVar(&check, "check", false, "only check that the backup is whole, and of this master key")
	return command
}

func (a *app) restore(ctx context.Context, file string, at Places, check bool) error {
	if check && at.MasterKey == "" {
		return errors.New("--check needs --master-key")
	}
	archive, err := os.Open(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	var restored Restored
	if check {
		restored, err = a.Machine.CheckBackup(archive, at.MasterKey)
	} else {
		restored, err = a.Machine.Restore(ctx, archive, at)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	outcome := "is whole"
	if !check {
		outcome = fmt.Sprintf("is restored, and its %s verify, with %d entries", counted(restored.Ledgers, "ledger"), restored.Entries)
	}
	if a.print(restored, fmt.Sprintf("the backup of %s %s", display.Time(restored.TakenAt), outcome)); !check {
		a.notes.Linef("writ: keys, secrets and policies are as they were then: delete, rotate and revoke again what you have since")
	}
	return nil
}
