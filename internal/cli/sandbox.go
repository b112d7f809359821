package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func (a *app) sandboxCommand() *cobra.Command {
	return group("sandbox", "Create, pause, fork, move and delete sandboxes", append(a.lifecycleCommands(),
		a.sandboxCreateCommand(), a.sandboxListCommand(), a.portCommand(), a.forwardCommand(), a.browserCommand(),
		a.remote("get SANDBOX", "Describe a sandbox", a.getSandbox),
		a.deleteCommand("SANDBOX", "End sandboxes, and remove their files", (*client.Client).DeleteSandbox))...)
}

func (a *app) sandboxCreateCommand() *cobra.Command {
	var (
		request client.SandboxRequest
		f       limitFlags
		idle    time.Duration
	)
	command := a.remote("create", "Start a sandbox, and print its ID", func(ctx context.Context, c *client.Client, _ []string) error {
		request.Limits, request.LifetimeSeconds, request.IdleSeconds = f.limits, int64(f.lifetimeSeconds), int64(idle.Seconds())
		sandbox, err := c.CreateSandbox(ctx, request)
		if err == nil {
			a.warnUnenforced(sandbox.Unenforced, f.limits)
			a.print(sandbox, sandbox.ID)
		}
		return err
	})
	command.Flags().Var(flagValue(&request.Policy, "NAME", parseName), "policy", "start a run under this stored policy")
	command.Flags().Var(flagValue(&request.Run, "ID", parseName), "run", "join this run instead")
	command.Flags().Var(flagValue(&request.Template, "NAME", parseName), "template", "start from this template")
	command.Flags().Var(flagValue(&request.Worker, "NAME", parseName), "worker", "on this worker")
	command.Flags().Var(flagValue(&request.Snapshot, "ID", parseName), "snapshot", "start from this snapshot")
	command.Flags().BoolVar(&request.FromFiles, "from-files", false, "take the snapshot's files alone")
	command.Flags().Var(flagValue(&idle, "DURATION", atLeast(time.Second)), "idle", "pause after this long without a call, a step or traffic")
	command.Flags().BoolVar(&request.ResumeOnDemand, "resume-on-demand", false, "resume when a call or a port needs it")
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
	if s.Snapshot != "" {
		rows = append(rows, []string{"latest snapshot", s.Snapshot})
	}
	if len(s.PublicPorts) > 0 {
		rows = append(rows, []string{"public ports", strings.Trim(fmt.Sprint(s.PublicPorts), "[]")})
	}
	if len(s.Unenforced) > 0 {
		rows = append(rows, []string{"not enforced", strings.Join(s.Unenforced, ", ")})
	}
	a.printRows(s, rows)
	return nil
}
