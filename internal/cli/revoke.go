package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) revokeCommand() *cobra.Command {
	command := a.leaf("revoke ID", "End a step, a run or a key at once", func(ctx context.Context, args []string) error {
		switch id := args[0]; {
		case strings.HasPrefix(id, "stp"):
			return a.revokeStep(ctx, id)
		case strings.HasPrefix(id, "run"):
			return a.revokeRun(ctx, id)
		case strings.HasPrefix(id, "key"):
			return a.revokeKey(ctx, id)
		}
		// The argument is not repeated, since it may be the key itself.
		return withHint(errors.New("the ID of a step, run or key starts with stp, run or key"), "writ key list shows the IDs of keys")
	})
	command.Long = command.Short + `.

It returns when the connections and processes are gone. A run loses its sandboxes, and
a key the runs that it started and the steps that it opened. Steps and runs are also
looked for in your running writ run processes.`
	return command
}

func (a *app) revokeStep(ctx context.Context, id string) error {
	p, step, err := locate(ctx, a, id, (*client.Client).Step)
	if err == nil {
		step, err = p.RevokeStep(ctx, id)
	}
	if err == nil {
		a.print(step, fmt.Sprintf("step %s is %s", step.ID, step.State))
	}
	return err
}

func (a *app) revokeRun(ctx context.Context, id string) error {
	p, run, err := locate(ctx, a, id, (*client.Client).Run)
	if err == nil {
		run, err = p.RevokeRun(ctx, id)
	}
	if err == nil {
		a.print(run, fmt.Sprintf("run %s is %s", run.ID, run.State))
	}
	return err
}

func (a *app) revokeKey(ctx context.Context, id string) error {
	c, err := connect()
	if err == nil {
		err = c.RevokeKey(ctx, id)
	}
	if err == nil {
		a.print(map[string]string{"id": id, "state": stateRevoked}, fmt.Sprintf("key %s is revoked", id))
	}
	return err
}
