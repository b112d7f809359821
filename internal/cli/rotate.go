package cli

import (
	"context"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

// ownKeys are the installation's, with what each is for and what an operator has to know afterwards.
var ownKeys = []struct{ purpose, summary, afterwards string }{
	{"grant", "the key that signs grants", ""},
	{"ledger", "the key that signs ledgers' heads", "those who verify with a saved key set need the new one"},
	{"token", "the key that signs minted tokens and port tokens", ""},
	{"gateway-root", "the root that sandboxes trust", "running sandboxes, snapshots and warm templates keep the old one until they start from files"},
	{"cluster-root", "the root of servers' and workers' certificates", "a worker that is not running must join again"},
	{"api-root", "the root of the server's own certificate", "give clients these certificates, and then restart the server"},
}

func (a *app) rotateCommand() *cobra.Command {
	command := group("rotate", "Replace a key", a.rotateAPIKeyCommand(), a.rotateMasterCommand())
	for _, own := range ownKeys {
		rotation := client.Rotation{Purpose: own.purpose}
		member := a.remote(own.purpose, "Replace "+own.summary, func(ctx context.Context, c *client.Client, _ []string) error {
			key, err := c.RotateSigningKey(ctx, rotation)
			if err != nil {
				return err
			}
			if key.Certificates == "" || a.asJSON {
				a.print(key, own.summary+" is now "+key.ID)
			} else if _, err := a.Stdout.Write([]byte(key.Certificates)); err != nil {
				return err
			}
			if own.afterwards != "" {
				a.notes.Linef("writ: %s", own.afterwards)
			}
			return nil
		})
		member.Flags().BoolVar(&rotation.Withdraw, "withdraw", false, "also stop accepting all earlier ones, as is due if one has leaked")
		command.AddCommand(member)
	}
	return command
}

func (a *app) rotateAPIKeyCommand() *cobra.Command {
	var rotation client.KeyRotation
	command := a.remote("api-key ID", "Give an API key a new secret, and print it this once", func(ctx context.Context, c *client.Client, args []string) error {
		key, err := c.RotateKey(ctx, args[0], rotation)
		if err == nil {
			a.print(key, key.Key)
		}
		return err
	})
	command.Flags().Var(flagValue(&rotation.OverlapSeconds, "DURATION", parseSeconds), "overlap", "how long the old secret goes on working (default not at all, nor do its tokens and runs' keys)")
	return command
}

func (a *app) rotateMasterCommand() *cobra.Command {
	var at Places
	var withdraw bool
	command := a.leaf("master", "Replace the key that seals the others, while no server runs", func(ctx context.Context, _ []string) error {
		by := "a user of the machine"
		if me, err := user.Current(); err == nil {
			by = "the machine's user " + me.Username
		}
		file, kept, err := a.Machine.RotateMaster(ctx, at.withEnvironment(), by, withdraw)
		if err == nil {
			a.print(map[string]string{"file": file, "old": kept}, file+" is new, and every replica needs it. Earlier backups need "+kept)
		}
		return err
	})
	command.Flags().BoolVar(&withdraw, "withdraw", false, "also stop accepting the earlier ledger and token keys, which a leaked master key gives away")
	at.register(command.Flags())
	a.configFlag(command, a.serveCommand)
	return command
}
