package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) workersCommand() *cobra.Command {
	return group("workers", "See the machines that run sandboxes", a.remote("list", "List workers", a.listWorkers))
}

func (a *app) listWorkers(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Workers(ctx)
	if err == nil {
		printList(a, list, "NAME STATE SUBSTRATE UNENFORCED", func(w client.Worker) []string {
			return []string{w.Name, w.State, w.Substrate, strings.Join(w.Unenforced, ",")}
		})
	}
	return err
}
