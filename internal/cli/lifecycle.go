package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func (a *app) lifecycleCommands() []*cobra.Command {
	var (
		to        client.Placement
		fromFiles bool
	)
	change := func(usage, summary string, act func(*client.Client, context.Context, string) (client.Sandbox, error)) *cobra.Command {
		return a.remote(usage, summary, func(ctx context.Context, c *client.Client, args []string) error {
			s, err := act(c, ctx, args[0])
			switch {
			case err != nil:
			case s.ID != args[0]:
				a.print(s, s.ID)
			case s.State == "running":
				a.print(s, fmt.Sprintf("%s is running on %s, as generation %d", s.ID, s.Execution.Worker, s.Execution.Generation))
			default:
				a.print(s, s.ID+" is "+s.State)
			}
			return err
		})
	}
	placed := []*cobra.Command{
		change("resume SANDBOX", "Start a paused sandbox again", func(c *client.Client, ctx context.Context, id string) (client.Sandbox, error) {
			return c.Resume(ctx, id, client.Resumption{Worker: to.Worker, FromFiles: fromFiles})
		}),
		change("move SANDBOX", "Move a sandbox, with its processes, steps and streams", func(c *client.Client, ctx context.Context, id string) (client.Sandbox, error) {
			return c.Move(ctx, id, to)
		}),
		change("fork SANDBOX", "Start a copy without its steps, and print its ID", func(c *client.Client, ctx context.Context, id string) (client.Sandbox, error) {
			return c.Fork(ctx, id, to)
		}),
	}
	for _, command := range placed {
		command.Flags().Var(flagValue(&to.Worker, "NAME", parseName), "worker", "on this worker")
	}
	placed[0].Flags().BoolVar(&fromFiles, "from-files", false, "boot from its files, without its memory, processes and steps")
	return append(placed,
		change("pause SANDBOX", "Save a sandbox, and free its worker", (*client.Client).Pause),
		change("reactivate SANDBOX", "Void a sandbox's grants, and give its standing the present secrets", (*client.Client).Reactivate),
		a.remote("snapshot SANDBOX", "Save a sandbox, which goes on, and print the snapshot's ID", a.createSnapshot))
}

func (a *app) createSnapshot(ctx context.Context, c *client.Client, args []string) error {
	snapshot, err := c.CreateSnapshot(ctx, args[0])
	if err == nil {
		a.print(snapshot, snapshot.ID)
	}
	return err
}

func (a *app) snapshotCommand() *cobra.Command {
	var run string
	list := a.remote("list", "List snapshots, newest first", func(ctx context.Context, c *client.Client, _ []string) error {
		list, err := allPages(func(page client.Page) (client.List[client.Snapshot], error) { return c.Snapshots(ctx, run, page) })
		if err == nil {
			printList(a, list, "ID SANDBOX RUN MB CREATED", func(s client.Snapshot) []string {
				return []string{s.ID, s.Sandbox, s.Run, fmt.Sprint(s.Size >> 20), display.Time(s.CreatedAt)}
			})
		}
		return err
	})
	list.Flags().Var(flagValue(&run, "ID", parseName), "run", "only this run's")
	return group("snapshot", "List and delete what writ sandbox snapshot has kept",
		list, a.deleteCommand("SNAPSHOT", "Stop keeping snapshots", (*client.Client).DeleteSnapshot))
}
