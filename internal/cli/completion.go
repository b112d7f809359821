package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

// A lister names things on the server.
type lister func(context.Context, *client.Client) ([]string, error)

func namesOf[T any](list func(*client.Client, context.Context) (client.List[T], error), name func(T) string) lister {
	return func(ctx context.Context, c *client.Client) ([]string, error) {
		found, err := list(c, ctx)
		return convertAll(found.Items, name), err
	}
}

// listers are by a word of a command's usage or, for ID, NAME and WORKER, by its group.
var listers = map[string]lister{
	"sandbox": namesOf(func(c *client.Client, ctx context.Context) (client.List[client.Sandbox], error) {
		return c.Sandboxes(ctx, "", client.Page{})
	}, func(s client.Sandbox) string { return s.ID }),
	"run": namesOf(func(c *client.Client, ctx context.Context) (client.List[client.Run], error) {
		return c.Runs(ctx, client.Page{})
	}, func(r client.Run) string { return r.ID }),
	"key":      namesOf((*client.Client).Keys, func(k client.Key) string { return k.ID }),
	"policy":   namesOf((*client.Client).Policies, func(p client.Policy) string { return p.Name }),
	"secret":   namesOf((*client.Client).Secrets, func(s client.Secret) string { return s.Name }),
	"template": namesOf((*client.Client).Templates, func(t client.Template) string { return t.Name }),
	"workers":  namesOf((*client.Client).Workers, func(w client.Worker) string { return w.Name }),
}

// plainName is all that is given to a shell, which may expand what it is offered.
var plainName = regexp.MustCompile(`^[\w.-]+$`)

// completeNames has each command below this one offer the server's names for its first argument.
func completeNames(command *cobra.Command) {
	for _, member := range command.Commands() {
		completeNames(member)
	}
	words := strings.Fields(command.Use)
	if len(words) < 2 || words[0] == "create" {
		return
	}
	kinds := strings.Split(strings.ToLower(strings.Trim(words[1], "[].")), "|")
	if slices.Contains([]string{"id", "name", "worker"}, kinds[0]) {
		kinds[0] = strings.Fields(command.CommandPath())[1]
	}
	at := slices.IndexFunc(kinds, func(kind string) bool { return listers[kind] != nil })
	if at < 0 {
		return
	}
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		c, err := connect()
		if err != nil || (len(args) > 0 && !strings.HasSuffix(words[1], "...")) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
		defer cancel()
		names, _ := listers[kinds[at]](ctx, c) // a prompt is no place for an error
		names = slices.DeleteFunc(names, func(name string) bool { return !plainName.MatchString(name) || !strings.HasPrefix(name, typed) })
		if slices.Contains(kinds, "file") {
			return slices.Compact(names), cobra.ShellCompDirectiveDefault
		}
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}
