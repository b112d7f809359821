package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func (a *app) sandboxCommand() *cobra.Command {
	return group("sandbox", "Create, list and delete sandboxes",
		a.sandboxCreateCommand(), a.sandboxListCommand(),
		a.remote("get SANDBOX", "Describe a sandbox", a.getSandbox),
		a.deleteCommand("SANDBOX", "End sandboxes, and remove their files", (*client.Client).DeleteSandbox))
}

func (a *app) sandboxCreateCommand() *cobra.Command {
	var (
		request client.SandboxRequest
		f       limitFlags
	)
	command := a.remote("create", "Start a sandbox, and print its ID", func(ctx context.Context, c *client.Client, _ []string) error {
		request.Limits, request.LifetimeSeconds = f.limits, int64(f.lifetimeSeconds)
		sandbox, err := c.CreateSandbox(ctx, request)
		if err == nil {
			a.warnUnenforced(sandbox.Unenforced, f.limits)
			a.print(sandbox, sandbox.ID)
		}
		return err
	})
	command.Flags().Var(flagValue(&request.Policy, "NAME", parseName), "policy", "start a run under this stored policy")
	command.Flags().Var(flagValue(&request.Run, "ID", parseName), "run", "join this run instead")
	f.register(command.Flags(), "1h")
	return command
}

func (a *app) sandboxListCommand() *cobra.Command {
	var run string
	command := a.remote("list", "List sandboxes, newest first", func(ctx context.Context, c *client.Client, _ []string) error {
		list, err := allPages(func(page client.Page) (client.List[client.Sandbox], error) { return c.Sandboxes(ctx, run, page) })
		if err == nil {
			printList(a, list, "ID STATE RUN CREATED EXPIRES", func(s client.Sandbox) []string {
				return []string{s.ID, s.State, s.Run, display.Time(s.CreatedAt), display.Time(s.ExpiresAt)}
			})
		}
		return err
	})
	command.Flags().Var(flagValue(&run, "ID", parseName), "run", "only this run's")
	return command
}

func (a *app) getSandbox(ctx context.Context, c *client.Client, args []string) error {
	s, err := c.Sandbox(ctx, args[0])
	if err != nil {
		return err
	}
	rows := [][]string{
		{"id", s.ID},
		{"state", strings.TrimSuffix(s.State+": "+s.Reason, ": ")},
		{"run", s.Run},
		{"template", s.Template},
		{"execution", fmt.Sprintf("generation %d, on worker %s, in %s", s.Execution.Generation, s.Execution.Worker, s.Execution.Substrate)},
		{"limits", fmt.Sprintf("%g CPUs, %d MB of memory, %d processes, %d MB of disk", s.Limits.CPUs, s.Limits.MemoryMB, s.Limits.Processes, s.Limits.DiskMB)},
		{"created", display.Time(s.CreatedAt)},
		{"expires", display.Time(s.ExpiresAt)},
	}
	if len(s.Unenforced) > 0 {
		rows = append(rows, []string{"not enforced", strings.Join(s.Unenforced, ", ")})
	}
	a.printRows(s, rows)
	return nil
}
