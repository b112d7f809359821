package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// GateOptions are the argument and the flags of writ gate.
type GateOptions struct {
	Description, Controller, Tenant         string
	Join                                    []string
	Token, Name, Listen, Advertise, DataDir string
	Log                                     *slog.Logger
}

func (a *app) gateCommand() *cobra.Command {
	var options GateOptions
	command := a.leaf("gate DESCRIPTION", "Hold a robot arm to the envelopes of a server's steps", func(ctx context.Context, args []string) error {
		options.Description = args[0]
		return a.guard(ctx, options)
	})
	command.Long = command.Short + ".\n\nIt is not safety-rated, and replaces no function of the controller and no emergency stop."
	command.Example = `  writ gate ur5e.yaml --name ur5e --controller ws://127.0.0.1:9090 --join "$WRIT_URL" --token "$(writ workers token)"`
	a.daemonFlags(command, &options.Log)
	flags := command.Flags()
	flags.StringSliceVar(&options.Join, "join", nil, "the server's `URL`, or several replicas'")
	for _, flag := range []struct {
		into               *string
		name, value, usage string
	}{
		{&options.Name, "name", "ARM", "what capabilities call the arm"},
		{&options.Controller, "controller", "URL", "the arm's rosbridge"},
		{&options.Token, "token", "TOKEN", "from writ workers token, or set WRIT_JOIN_TOKEN; needed the first time"},
		{&options.Tenant, "tenant", "NAME", "whose steps may hold the arm (default default)"},
		{&options.Listen, "listen", "ADDRESS", "where it takes the server's and the workers' calls (default a free port, facing the server)"},
		{&options.Advertise, "advertise", "HOST[:PORT]", "how they reach that, if it differs"},
		{&options.DataDir, "data", "DIR", "where its state is kept (default ~/.local/state/writ/gate-ARM)"},
	} {
		flags.Var(flagValue(flag.into, flag.value, parseName), flag.name, flag.usage)
	}
	return command
}

func (a *app) guard(ctx context.Context, options GateOptions) error {
	// Every signal waits for the arm to come to rest.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	options.Token = cmp.Or(options.Token, os.Getenv("WRIT_JOIN_TOKEN"))
	gate, err := a.Machine.Guard(ctx, options)
	if err != nil {
		return err
	}
	a.print(map[string]string{"name": gate.Name}, "The gate of arm "+gate.Name+" is ready")
	sayReady(options.Log)
	select {
	case <-ctx.Done():
	case err = <-gate.Dismissed:
	}
	return errors.Join(err, gate.Close())
}
