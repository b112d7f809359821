package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
)

type execFlags struct {
	stepID     string
	step       stepFlags
	command    commandFlags
	background bool
}

func (f *execFlags) register(command *cobra.Command) {
	command.Annotations = map[string]string{relaysStatus: "yes"}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(flagValue(&f.stepID, "ID", parseName), "step", "run in this open step")
	f.step.register(flags, "as long as the command")
	f.command.register(flags)
}

func (a *app) execCommand() *cobra.Command {
	var f execFlags
	command := &cobra.Command{
		Use:   "exec SANDBOX [flags] -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox: in an open step, in a step made from the flags, or else on
standing capabilities. The exit status is the command's, or 125 if Writ itself refuses or fails.`,
		Example: `  writ exec $sandbox --allow 'GET example.com/**' -- curl https://example.com/`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			// Parsing stopped at the sandbox. It goes on to the command, whose own flags are left alone.
			if err := command.Flags().Parse(args[1:]); err != nil {
				return usageError(command, err)
			}
			if command.Flags().Changed("help") {
				return command.Help()
			}
			return a.exec(command.Context(), args[0], f, command.Flags().Args())
		},
	}
	f.register(command)
	command.Flags().SetInterspersed(false)
	command.Flags().BoolVar(&f.background, "background", false, "start the command and print its PID")
	a.addJSONFlag(command)
	return command
}

func (a *app) shellCommand() *cobra.Command {
	var f execFlags
	command := &cobra.Command{
		Use: "shell SANDBOX", Short: "Open a shell in a sandbox",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			return a.exec(command.Context(), args[0], f, []string{"bash"})
		},
	}
	f.register(command)
	return command
}

func (a *app) execJob(f execFlags, argv []string) (j job, err error) {
	if j.command, err = f.command.request(argv); err != nil {
		return j, err
	}
	j.command.Step.ID = f.stepID
	if !f.step.given() {
		return j, nil
	}
	if f.stepID != "" {
		return j, errors.New("--step names a step that is open already, so the flags that make a step do not apply")
	}
	request, err := a.stepRequest(f.step, path.Base(argv[0]))
	j.step, j.renew = &request, f.step.lastsAsLongAsCommand()
	return j, err
}

func (a *app) exec(ctx context.Context, sandbox string, f execFlags, argv []string) error {
	j, err := a.execJob(f, argv)
	if err != nil {
		return err
	}
	c, err := connect()
	if err != nil {
		return err
	}
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	if f.background {
		return outcome(ctx, client.Exit{}, a.startInBackground(ctx, c, sandbox, j))
	}
	r := relay.Relay{Client: c, Sandbox: sandbox, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr, Signals: signals}
	var stdout, stderr capture
	if a.asJSON {
		r.Stdout, r.Stderr = &stdout, &stderr
	}
	result, err := a.perform(ctx, r, j)
	if a.asJSON && err == nil {
		a.out.JSON(buffered(result, &stdout, &stderr))
	} else {
		a.printDenials(result.Exit.Denials)
	}
	return outcome(ctx, result.Exit, err)
}

// startInBackground leaves a step that it opens to expire, since nothing stays to renew or close it.
func (a *app) startInBackground(ctx context.Context, c *client.Client, sandbox string, j job) error {
	var step client.Step
	if j.step != nil {
		var err error
		if step, err = a.obtainStep(ctx, c, sandbox, j); err != nil {
			return err
		}
		j.command.Step.ID = step.ID
	}
	j.command.Background = true
	started, err := c.Exec(ctx, sandbox, j.command)
	if err == nil && started.PID == 0 {
		err = fmt.Errorf("%s could not be started", j.command.Argv[0])
	}
	switch {
	case err != nil && j.step != nil:
		return errors.Join(err, closeStep(ctx, c, step.ID))
	case err != nil:
		return err
	case j.step != nil:
		a.notes.Linef("writ: the command ends with step %s, at %s unless that is renewed", step.ID, display.Time(step.ExpiresAt))
	}
	a.print(client.Command{ID: started.ID, PID: started.PID, Step: started.Step}, strconv.Itoa(started.PID))
	return nil
}

func (a *app) printDenials(list []client.Denial) {
	var denials timeline.Denials
	for _, d := range list {
		action := ledger.Action{Protocol: d.Protocol, Method: d.Method, Host: d.Host, Port: d.Port, Path: d.Path, Tool: d.Tool, Code: d.Code, Reason: d.Reason}
		if d.Needs != nil {
			action.Needs = new(fromAPI(*d.Needs))
		}
		denials.Add(ledger.Entry{Kind: ledger.Denial, Action: action})
	}
	denials.Print(a.notes)
}
