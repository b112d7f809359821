package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) serveCommand() *cobra.Command {
	var options ServeOptions
	var at Places
	command := a.leaf("serve", "Serve the API, with a worker on this machine", func(ctx context.Context, _ []string) error {
		at = at.withEnvironment()
		options.DataDir, options.Database, options.Blobs, options.MasterKey = at.DataDir, at.Database, at.Blobs, at.MasterKey
		return a.serve(ctx, options)
	})
	command.Long = command.Short + ".\n\nSandboxes go on running when it stops, and the next writ serve takes them over."
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", strings.TrimPrefix(client.DefaultURL, "http://"), "the `ADDRESS`; beyond loopback it serves TLS")
	at.register(flags)
	a.daemonFlags(command, &options.Log)
	signInFlags(flags, &options)
	flags.Var(flagValue(&options.Retain, "DURATION", parsePeriod), "retain", "remove a run this long after its last entry, such as 90d (default never)")
	flags.Var(flagValue(&options.Archive, placeKind, parseStore), "retain-export", "first export its ledger to this directory, or s3://BUCKET/PREFIX")
	flags.Var(flagValue(&options.Traces, "URL", parseName), "traces", "an OpenTelemetry collector that takes OTLP over HTTP, or set OTEL_EXPORTER_OTLP_ENDPOINT")
	flags.Var(flagValue(&options.DefaultPolicy, "NAME", parseName), "default-policy", "the policy of a call that names none")
	flags.Var(flagValue(&options.TLSCert, "FILE", parseName), "tls-cert", "a PEM certificate, in place of one that it makes")
	flags.Var(flagValue(&options.TLSKey, "FILE", parseName), "tls-key", "that certificate's key")
	flags.Var(flagValue(&options.WebhookURL, "URL", parseName), "webhook", "announce what waits for approval here, signed with WRIT_WEBHOOK_SECRET")
	flags.Var(flagValue(&options.PortsURL, "URL", parseName), "ports-url", "where service ports are reached, as in https://*.ports.example.com")
	flags.Var(flagValue(&options.AdminKey, "FILE", parseName), "admin-key", "the first administrator's key, in place of one that it makes")
	flags.Var(flagValue(&options.Kubernetes, "NAME", parseName), "kubernetes", "run sandboxes in pods, from the pod templates labelled writ/installation=NAME")
	flags.BoolVar(&options.NoWorker, "no-worker", false, "run no sandboxes on this machine")
	flags.Var(flagValue(&options.WorkerListen, "ADDRESS", parseName), "worker-listen", "where its own worker takes replicas' calls")
	flags.Var(flagValue(&options.WorkerAdvertise, "HOST", parseName), "worker-advertise", "the name by which replicas reach that")
	slotsFlag(flags, &options.Slots)
	poolFlag(flags, &options.Pool)
	substrateFlag(flags, &options.Substrate)
	flags.Var(flagValue(&options.Lease, "DURATION", atLeast(time.Second)), "lease", "how long a worker serves without hearing from a server (default 10s)")
	flags.Var(flagValue(&options.GiveUp, "DURATION", atLeast(time.Second)), "give-up", "how long a silent worker is waited for (default 1m)")
	flags.Var(flagValue(&options.CertificateLifetime, "DURATION", atLeast(time.Second)), "worker-certificate", "how long a worker's certificate lasts (default 720h)")
	return command
}

func signInFlags(flags *pflag.FlagSet, options *ServeOptions) {
	flags.Var(flagValue(&options.PublicURL, "URL", parseName), "public-url", "where people reach it, for sign-in and links (default where it listens)")
	flags.Var(flagValue(&options.Issuer, "URL", parseName), "oidc-issuer", "let people sign in through this OpenID Connect provider")
	flags.Var(flagValue(&options.ClientID, "ID", parseName), "oidc-client", "its ID there; its secret, if it has one, is WRIT_OIDC_SECRET")
	flags.StringArrayVar(&options.Roles, "oidc-role", nil, "give a group a role: `GROUP=ROLE[@TENANT]`; the first that fits counts")
	flags.StringSliceVar(&options.Scopes, "oidc-scope", nil, "the `SCOPES` to ask for besides openid (default email,profile,groups)")
	flags.Var(flagValue(&options.GroupsClaim, "NAME", parseName), "oidc-groups-claim", "the claim that lists a person's groups (default groups)")
	flags.Var(flagValue(&options.NameClaim, "NAME", parseName), "oidc-name-claim", "the claim that names a person in ledgers (default email)")
	flags.Var(flagValue(&options.SessionLifetime, "DURATION", atLeast(time.Second)), "session", "how long a sign-in lasts (default 12h)")
}

func (a *app) serve(ctx context.Context, options ServeOptions) error {
	if (options.TLSCert == "") != (options.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	if options.WebhookURL != "" {
		if options.WebhookSecret = os.Getenv("WRIT_WEBHOOK_SECRET"); options.WebhookSecret == "" {
			return errors.New("--webhook needs WRIT_WEBHOOK_SECRET, which signs what it sends")
		}
	}
	if options.Archive != "" && options.Retain == 0 {
		return errors.New("--retain-export needs --retain")
	}
	if options.ClientSecret = os.Getenv("WRIT_OIDC_SECRET"); options.Issuer == "" && (options.ClientID != "" || options.Roles != nil) {
		return errors.New("--oidc-client and --oidc-role need --oidc-issuer")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := a.Machine.Serve(ctx, options)
	if err != nil {
		return err
	}
	a.warnUnenforced(server.Unenforced, client.Limits{})
	a.announce(server)
	sayReady(options.Log)
	<-ctx.Done()
	stop() // a second signal ends the process at once
	return server.Close()
}

func (a *app) announce(server Server) {
	if a.asJSON {
		a.out.JSON(map[string]string{"url": server.URL, "console": server.Console, "admin_key_file": server.AdminKeyFile, "ca_file": server.CAFile})
		return
	}
	a.out.Linef("Writ is listening at %s", server.URL)
	a.out.Linef("Its console is at %s", server.Console)
	a.out.Linef("To use it from another shell:")
	a.out.Linef("  export WRIT_URL=%s", shellWord(server.URL))
	if server.CAFile != "" {
		a.out.Linef("  export WRIT_CA_FILE=%s", shellWord(server.CAFile))
	}
	if server.AdminKeyFile == "" {
		a.out.Linef("  export WRIT_KEY=...  # a key that you have, such as admin.key in the first server's data directory")
		return
	}
	a.out.Linef(`  export WRIT_KEY="$(cat %s)"`, shellWord(server.AdminKeyFile))
}

func atLeast(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, err := parseDuration(text)
		if err == nil && duration < least {
			err = fmt.Errorf("it must be at least %s", least)
		}
		return duration, err
	}
}

func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/:._-"
	if strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
