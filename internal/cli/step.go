package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

func (a *app) stepCommand() *cobra.Command {
	return group("step", "Open, renew and close steps",
		a.stepOpenCommand(), a.stepRenewCommand(),
		a.remote("list SANDBOX", "List a sandbox's steps, newest first", a.listSteps),
		a.remote("get STEP", "Describe a step", func(ctx context.Context, c *client.Client, args []string) error {
			return a.printStep(c.Step(ctx, args[0]))
		}),
		a.remote("close STEP", "End a step, with its processes and connections", func(ctx context.Context, c *client.Client, args []string) error {
			return a.printStep(c.CloseStep(ctx, args[0]))
		}))
}

func (a *app) stepOpenCommand() *cobra.Command {
	var (
		f      stepFlags
		adopt  int64
		noWait bool
	)
	command := a.remote("open SANDBOX [FILE]", "Ask for a step, from a request or from flags, and print its ID",
		func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) > 1 {
				f.file = args[1]
			}
			request, err := a.stepRequest(f, "step")
			if err != nil {
				return err
			}
			request.Adopt = cmp.Or(int(adopt), request.Adopt)
			step, err := a.openStep(ctx, c, args[0], request, noWait)
			if err == nil {
				a.print(step, step.ID)
			}
			return err
		})
	f.register(command.Flags(), "60s, or the policy's max_ttl if that is less")
	command.Flags().Var(flagValue(&adopt, "PID", parseCount), "adopt", "lend the step's network capabilities to this standing process")
	command.Flags().BoolVar(&noWait, "no-wait", false, "return at once if the step waits for approval")
	return command
}

func (a *app) openStep(ctx context.Context, c *client.Client, sandbox string, request policy.Request, noWait bool) (client.Step, error) {
	if noWait {
		step, err := c.OpenStep(ctx, sandbox, toAPI(request))
		if step.State == statePending {
			announcePending(a.notes, step)
		}
		return step, err
	}
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	step, err := a.obtainStep(ctx, c, sandbox, job{step: &request})
	return step, outcome(ctx, client.Exit{}, err)
}

func (a *app) stepRenewCommand() *cobra.Command {
	var renewal client.Renewal
	command := a.remote("renew STEP", "Give a step a new deadline", func(ctx context.Context, c *client.Client, args []string) error {
		return a.printStep(c.RenewStep(ctx, args[0], renewal))
	})
	command.Flags().Var(flagValue(&renewal.TTLSeconds, "DURATION", parseSeconds), "ttl", "counted from now (default: the step's own)")
	return command
}

func (a *app) listSteps(ctx context.Context, c *client.Client, args []string) error {
	list, err := allPages(func(page client.Page) (client.List[client.Step], error) { return c.Steps(ctx, args[0], page) })
	if err == nil {
		printList(a, list, "ID STATE CREATED EXPIRES NAME", func(s client.Step) []string {
			return []string{s.ID, s.State, display.Time(s.CreatedAt), display.Time(s.ExpiresAt), s.Name}
		})
	}
	return err
}

func (a *app) printStep(s client.Step, err error) error {
	if err != nil {
		return err
	}
	rows := [][]string{
		{"id", s.ID}, {"name", s.Name}, {"state", s.State}, {"sandbox", s.Sandbox}, {"run", s.Run},
		{"created", display.Time(s.CreatedAt)}, {"expires", display.Time(s.ExpiresAt)},
	}
	verb := "may"
	if s.State == statePending || s.State == stateDenied {
		verb = "asks for"
	}
	for _, c := range s.Capabilities {
		rows = append(rows, []string{verb, fromAPI(c).String()})
	}
	if e := s.Escalation; e != nil {
		for _, c := range e.Beyond {
			rows = append(rows, []string{"beyond scope", fromAPI(c).String()})
		}
		for _, row := range [][]string{{"raise", amounts(e.Raise)}, {"agent's reason", e.Reason}, {"rule", e.Rule}, {"decided by", e.DecidedBy}, {"note", e.Note}} {
			if row[1] != "" {
				rows = append(rows, row)
			}
		}
	}
	a.printRows(s, rows)
	return nil
}
