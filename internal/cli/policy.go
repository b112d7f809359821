package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/preset"
)

func (a *app) policyCommand() *cobra.Command {
	return group("policy", "Write, try and store policies",
		a.policyCheckCommand(), a.policyLearnCommand(), a.policyReplayCommand(),
		a.leaf("schema", "Print the JSON Schema of a policy, for editors", a.printSchema),
		a.leaf("presets", "List the presets and their parameters", a.listPresets),
		a.remote("put NAME FILE", "Store a policy, from YAML or JSON", a.putPolicy),
		a.remote("get NAME", "Print a policy, in a form that put accepts", a.getPolicy),
		a.remote("list", "List policies", a.listPolicies),
		a.deleteCommand("NAME", "Remove policies; runs that have begun keep theirs", (*client.Client).DeletePolicy))
}

func (a *app) putPolicy(ctx context.Context, c *client.Client, args []string) error {
	_, text, err := readDocument(a, args[1], policy.Parse)
	if err != nil {
		return err
	}
	stored, err := c.PutPolicy(ctx, args[0], text)
	if err == nil {
		a.print(stored, fmt.Sprintf("policy %s is at version %d", stored.Name, stored.Version))
	}
	return err
}

func (a *app) getPolicy(ctx context.Context, c *client.Client, args []string) error {
	stored, err := c.Policy(ctx, args[0])
	switch {
	case err != nil:
	case a.asJSON:
		a.out.JSON(stored)
	default:
		a.out.JSON(stored.Document)
	}
	return err
}

func (a *app) listPolicies(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Policies(ctx)
	if err == nil {
		printList(a, list, "NAME VERSION HASH", func(p client.Policy) []string {
			if p.Version == 0 {
				return []string{p.Name, "built in", p.Hash}
			}
			return []string{p.Name, fmt.Sprint(p.Version), p.Hash}
		})
	}
	return err
}

func (a *app) printSchema(context.Context, []string) error {
	_, err := a.Stdout.Write(policy.Schema())
	return err
}

func (a *app) listPresets(context.Context, []string) error {
	printList(a, client.List[preset.Preset]{Items: policy.Presets()}, "NAME PARAMETERS ALLOWS", func(p preset.Preset) []string {
		var names []string
		for _, parameter := range p.Parameters {
			if parameter.Required {
				names = append(names, parameter.Name)
			} else {
				names = append(names, "["+parameter.Name+"]")
			}
		}
		return []string{p.Name, strings.Join(names, " "), p.Summary}
	})
	return nil
}
