package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

func (a *app) keyCommand() *cobra.Command {
	return group("key", "Create and delete API keys, and rotate any key",
		a.keyCreateCommand(),
		a.remote("list", "List keys", a.listKeys),
		a.deleteCommand("ID", "Stop keys, and those of the runs that they started", (*client.Client).DeleteKey),
		a.rotateCommand(),
		a.remote("rotate-grants", "The same as rotate grant", a.rotateGrantKey))
}

func (a *app) keyCreateCommand() *cobra.Command {
	var request client.KeyRequest
	command := a.remote("create NAME", "Make a key, and print it this once", func(ctx context.Context, c *client.Client, args []string) error {
		request.Name = args[0]
		key, err := c.CreateKey(ctx, request)
		if err == nil {
			a.print(key, key.Key)
		}
		return err
	})
	flags := command.Flags()
	flags.StringVar(&request.Role, "role", "agent", "its `ROLE`: admin, agent, approver or metrics")
	flags.Var(flagValue(&request.Tenant, "NAME", parseName), "tenant", "its tenant, which is made if it is new (default: the caller's)")
	flags.StringArrayVar(&request.Policies, "policy", nil, "let an agent start runs under the policy `NAME`; the first is its default")
	return command
}

func (a *app) listKeys(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Keys(ctx)
	if err == nil {
		printList(a, list, "ID NAME TENANT ROLE CREATED POLICIES", func(k client.Key) []string {
			return []string{k.ID, k.Name, k.Tenant, k.Role, display.Time(k.CreatedAt), strings.Join(k.Policies, ",")}
		})
	}
	return err
}

func (a *app) rotateGrantKey(ctx context.Context, c *client.Client, _ []string) error {
	key, err := c.RotateGrantKey(ctx)
	if err == nil {
		a.print(key, "grants are now signed by key "+key.ID)
	}
	return err
}
