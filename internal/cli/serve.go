package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
)

func (a *app) serveCommand() *cobra.Command {
	var options ServeOptions
	command := a.leaf("serve", "Serve the API, with a worker on this machine", func(ctx context.Context, _ []string) error {
		return a.serve(ctx, options)
	})
	command.Long = command.Short + ".\n\nSandboxes go on running when it stops, and the next writ serve takes them over."
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", strings.TrimPrefix(client.DefaultURL, "http://"), "the `ADDRESS`; beyond loopback it serves TLS")
	flags.Var(flagValue(&options.DataDir, "DIR", parseName), "data", "where its state is kept (default ~/.local/state/writ/server)")
	flags.Var(flagValue(&options.DefaultPolicy, "NAME", parseName), "default-policy", "the policy of a call that names none")
	flags.Var(flagValue(&options.TLSCert, "FILE", parseName), "tls-cert", "a PEM certificate, in place of one that it makes")
	flags.Var(flagValue(&options.TLSKey, "FILE", parseName), "tls-key", "that certificate's key")
	flags.Var(flagValue(&options.WebhookURL, "URL", parseName), "webhook", "announce what waits for approval here, signed with WRIT_WEBHOOK_SECRET")
	flags.Var(flagValue(&options.Database, "URL", parseName), "database", "a postgres:// database that replicas share, or set WRIT_DATABASE (default SQLite in --data)")
	flags.Var(flagValue(&options.Blobs, "URL", parseName), "blobs", "where snapshots are kept: a directory or s3://BUCKET/PREFIX (default in --data, or with --database ~/.local/state/writ/snapshots)")
	flags.Var(flagValue(&options.MasterKey, "FILE", parseName), "master-key", "the key that seals secrets (default in --data, or with --database ~/.local/state/writ/master.key)")
	flags.Var(flagValue(&options.PortsURL, "URL", parseName), "ports-url", "where service ports are reached, as in https://*.ports.example.com")
	flags.Var(flagValue(&options.AdminKey, "FILE", parseName), "admin-key", "the first administrator's key, in place of one that it makes")
	flags.Var(flagValue(&options.Kubernetes, "NAME", parseName), "kubernetes", "run sandboxes in pods, from the pod templates labelled writ/installation=NAME")
	flags.BoolVar(&options.NoWorker, "no-worker", false, "run no sandboxes on this machine")
	flags.Var(flagValue(&options.WorkerListen, "ADDRESS", parseName), "worker-listen", "where its own worker takes replicas' calls")
	flags.Var(flagValue(&options.WorkerAdvertise, "HOST", parseName), "worker-advertise", "the name by which replicas reach that")
	slotsFlag(flags, &options.Slots)
	substrateFlag(flags, &options.Substrate)
	flags.Var(flagValue(&options.Lease, "DURATION", atLeast(time.Second)), "lease", "how long a worker serves without hearing from a server (default 10s)")
	flags.Var(flagValue(&options.GiveUp, "DURATION", atLeast(time.Second)), "give-up", "how long a silent worker is waited for (default 1m)")
	flags.Var(flagValue(&options.CertificateLifetime, "DURATION", atLeast(time.Second)), "worker-certificate", "how long a worker's certificate lasts (default 720h)")
	return command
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
	if options.Database = cmp.Or(options.Database, os.Getenv("WRIT_DATABASE")); options.Blobs != "" && !strings.Contains(options.Blobs, "://") {
		var err error
		if options.Blobs, err = filepath.Abs(options.Blobs); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	options.Log = slog.New(slog.NewTextHandler(a.Stderr, nil))
	server, err := a.Machine.Serve(ctx, options)
	if err != nil {
		return err
	}
	a.warnUnenforced(server.Unenforced, client.Limits{})
	a.announce(server)
	<-ctx.Done()
	stop() // a second signal ends the process at once
	return server.Close()
}

func (a *app) announce(server Server) {
	if a.asJSON {
		a.out.JSON(map[string]string{"url": server.URL, "admin_key_file": server.AdminKeyFile, "ca_file": server.CAFile})
		return
	}
	a.out.Linef("Writ is listening at %s", server.URL)
	a.out.Linef("To use it from another shell:")
	a.out.Linef("  export WRIT_URL=%s", shellWord(server.URL))
	if server.CAFile != "" {
		a.out.Linef("  export WRIT_CA_FILE=%s", shellWord(server.CAFile))
	}
	if server.AdminKeyFile == "" {
		a.out.Linef("  export WRIT_KEY=...  # the first replica wrote admin.key in its own data directory")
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
