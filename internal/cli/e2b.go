package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

// e2bURLs each default to E2B's cloud, or to a name under E2B_DOMAIN.
var e2bURLs = []string{"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"}

func (a *app) e2bCommand() *cobra.Command {
	var (
		policy string
		byHost bool
	)
	command := a.remote("init", "Print the environment that points E2B's SDKs at this server", func(ctx context.Context, c *client.Client, _ []string) error {
		env, err := e2bEnvironment(ctx, c, byHost)
		if err == nil && policy != "" {
			var key client.Key
			key, err = c.CreateKey(ctx, client.KeyRequest{Name: "e2b-" + policy, Role: "agent", Policies: []string{policy}})
			env["E2B_API_KEY"] = key.Key
		}
		if err == nil {
			a.printEnvironment(env, append([]string{"E2B_DEBUG"}, e2bURLs...))
		}
		return err
	})
	command.Example = `  eval "$(writ e2b init --policy open)"`
	command.Flags().Var(flagValue(&policy, "NAME", parseName), "policy", "make an agent's key for this policy (default: use WRIT_KEY)")
	command.Flags().BoolVar(&byHost, "by-host", false, "reach the server as api.DOMAIN and PORT-SANDBOX.DOMAIN, over TLS")
	return group("e2b", "Use E2B's SDKs with this server", command)
}

func e2bEnvironment(ctx context.Context, c *client.Client, byHost bool) (map[string]string, error) {
	settings, err := c.E2BSettings(ctx)
	if err != nil {
		return nil, err
	}
	if byHost && !settings.TLS {
		return nil, withHint(errors.New("by host name the SDKs speak only TLS, and this server's ports do not"), "see writ serve --ports-url and --tls-cert")
	}
	env := map[string]string{"E2B_API_KEY": strings.TrimSpace(os.Getenv("WRIT_KEY")), "E2B_DOMAIN": settings.Domain}
	if !byHost {
		for _, name := range e2bURLs {
			env[name] = strings.TrimRight(serverURL(), "/")
		}
	}
	if authority := os.Getenv("WRIT_CA_FILE"); authority != "" {
		authority, err = filepath.Abs(authority)
		env["NODE_EXTRA_CA_CERTS"], env["SSL_CERT_FILE"] = authority, authority
	}
	return env, err
}

// printEnvironment also unsets those of the misleading variables that are set now, and not in env.
func (a *app) printEnvironment(env map[string]string, misleading []string) {
	if a.asJSON {
		a.out.JSON(env)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		a.out.Linef("export %s=%s", name, shellWord(env[name]))
	}
	for _, name := range misleading {
		if env[name] == "" && os.Getenv(name) != "" {
			a.out.Linef("unset %s", name)
		}
	}
}
