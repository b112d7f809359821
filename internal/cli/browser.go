package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) browserCommand() *cobra.Command {
	var step string
	command := a.remote("browser SANDBOX", "Print a CDP URL for a sandbox's browser, with a token for that alone", func(ctx context.Context, c *client.Client, args []string) error {
		endpoint, err := c.BrowserEndpoint(ctx, args[0], step)
		if err == nil {
			a.print(endpoint, endpoint.URL)
		}
		return err
	})
	command.Long = command.Short + ".\n\nWithout --step, each connection is for whichever step of this key's then holds the browser.\nA step's own processes use " + client.BrowserInSandbox + "."
	command.Flags().Var(flagValue(&step, "ID", parseName), "step", "only for this step")
	return command
}
