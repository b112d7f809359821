// Package cli is the writ command. It reaches Writ through the public client alone;
// what has to run on this machine is handed to it as a Machine.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

// Program is what the commands depend on.
type Program struct {
	Version        string
	Machine        Machine
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

type app struct {
	Program
	out, notes *display.Printer
	asJSON     bool
	// jsonLog is set if all on standard error must go through it.
	jsonLog *slog.Logger
}

// Main runs one command line, and returns its exit status.
func (p Program) Main(ctx context.Context, args []string) int {
	a := &app{Program: p, out: display.To(p.Stdout), notes: display.To(p.Stderr)}
	root := group("writ", "Run commands in sandboxes, with exactly one step's authority",
		a.runCommand(), a.serveCommand(), a.workerCommand(), a.gateCommand(), a.doctorCommand(), a.kernelCommand(), a.versionCommand(),
		a.sandboxCommand(), a.snapshotCommand(), a.templateCommand(), a.stepCommand(), a.execCommand(), a.shellCommand(), a.copyCommand(), a.desktopCommand(),
		a.policyCommand(), a.secretCommand(), a.keyCommand(), a.workersCommand(), a.ledgerCommand(),
		a.approveCommand(), a.revokeCommand(), a.evalCommand(), a.mcpCommand(), a.e2bCommand(),
		a.quotaCommand(), a.backupCommand(), a.restoreCommand())
	completeNames(root)
	root.Long = root.Short + `.

writ run needs no server. The commands for a server read WRIT_URL, WRIT_KEY and,
if it has its own certificate authority, WRIT_CA_FILE.`
	root.Example = `  writ run --allow 'GET example.com/**' -- curl https://example.com/`
	root.Version, root.SilenceErrors, root.SilenceUsage = p.Version, true, true
	root.SetVersionTemplate("writ {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	root.SetArgs(append([]string{}, args...))
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	command, err := root.ExecuteContextC(ctx)
	return a.conclude(command, cmp.Or(err, a.out.Err()))
}

func group(name, summary string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: summary, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return command.Help()
			}
			err := fmt.Errorf("there is no command %q", args[0])
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				return withHint(err, "did you mean %s %s?", command.CommandPath(), near[0])
			}
			return usageError(command, err)
		},
	}
	command.AddCommand(members...)
	return command
}

var aliases = map[string][]string{"list": {"ls"}, "delete": {"rm"}}

// leaf makes a command that takes --json. Its arguments are those of its usage, where [A] is optional and A... repeats.
func (a *app) leaf(usage, summary string, run func(ctx context.Context, args []string) error) *cobra.Command {
	words := strings.Fields(usage)
	command := &cobra.Command{
		Use: usage, Short: summary, Aliases: aliases[words[0]],
		Args: func(command *cobra.Command, args []string) error {
			most := len(words) - 1
			if len(args) < most-strings.Count(usage, "[") || len(args) > most && !strings.Contains(usage, "...") {
				// The arguments are not repeated, since one may be a secret.
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return run(command.Context(), args) },
	}
	a.addJSONFlag(command)
	return command
}

func (a *app) addJSONFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.asJSON, "json", false, "print JSON")
}

// remote is a leaf that calls the server.
func (a *app) remote(usage, summary string, run func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	return a.leaf(usage, summary, func(ctx context.Context, args []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		return run(ctx, c, args)
	})
}

func connect() (*client.Client, error) {
	if strings.TrimSpace(os.Getenv("WRIT_KEY")) == "" {
		return nil, withHint(errors.New("WRIT_KEY is not set"), "writ serve prints how to set it; writ run needs no server")
	}
	return connectWithoutKey()
}

func connectWithoutKey() (*client.Client, error) {
	if address, err := url.Parse(serverURL()); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("WRIT_URL is %q, which is not a URL such as %s", serverURL(), client.DefaultURL)
	}
	return client.FromEnvironment()
}

func serverURL() string { return cmp.Or(os.Getenv("WRIT_URL"), client.DefaultURL) }

func (a *app) versionCommand() *cobra.Command {
	return a.leaf("version", "Print the version", func(context.Context, []string) error {
		a.print(map[string]string{"version": a.Version}, "writ "+a.Version)
		return nil
	})
}
