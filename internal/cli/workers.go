package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) workersCommand() *cobra.Command {
	return group("workers", "Admit, list and drain the machines that run sandboxes",
		a.remote("list", "List workers", a.listWorkers),
		a.remote("token", "Print a token that admits one worker within an hour", func(ctx context.Context, c *client.Client, _ []string) error {
			token, err := c.CreateJoinToken(ctx)
			if err == nil {
				a.print(token, token.Token)
			}
			return err
		}),
		a.workerChange("drain WORKER", "Move a worker's sandboxes away, pausing those that cannot move, and give it no more", "drained", (*client.Client).DrainWorker),
		a.workerChange("undrain WORKER", "Give a worker sandboxes again", "undrained", (*client.Client).UndrainWorker),
		a.deleteCommand("WORKER", "Forget workers that are empty or silent", (*client.Client).RemoveWorker))
}

func (a *app) workerChange(usage, summary, done string, change func(*client.Client, context.Context, string) error) *cobra.Command {
	return a.remote(usage, summary, func(ctx context.Context, c *client.Client, args []string) error {
		err := change(c, ctx, args[0])
		if err == nil {
			a.print(map[string]string{done: args[0]}, args[0]+" is "+done)
		}
		return err
	})
}

func (a *app) listWorkers(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Workers(ctx)
	if err == nil {
		printList(a, list, "NAME STATE SUBSTRATE SANDBOXES ADDRESS UNENFORCED", func(w client.Worker) []string {
			return []string{w.Name, w.State, w.Substrate, fmt.Sprint(w.Sandboxes, "/", w.Slots), w.Address, strings.Join(w.Unenforced, ",")}
		})
	}
	return err
}
