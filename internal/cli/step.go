package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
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
		f     stepFlags
		adopt int64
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
			step, err := c.OpenStep(ctx, args[0], toAPI(request))
			if err == nil {
				a.print(step, step.ID)
			}
			return err
		})
	f.register(command.Flags(), "60s, or the policy's max_ttl if that is less")
	command.Flags().Var(flagValue(&adopt, "PID", parseCount), "adopt", "lend the step's network capabilities to this standing process")
	return command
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
	for _, granted := range s.Capabilities {
		rows = append(rows, []string{"may", fromAPI(granted).String()})
	}
	a.printRows(s, rows)
	return nil
}
