package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/history"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/timeline"
	"github.com/writ-sandbox/writ/internal/cli/transfer"
)

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run a command in a new sandbox, with no server",
		Long: `Run a command in a new sandbox, with no server.

The command sees this machine's programs and nothing else of it, and has no network
but what is granted. Without --policy the flags are the scope. With no step flags
the command runs on the policy's standing capabilities.

The sandbox's files go with it, those under --write too. To change files of this
machine, use --mount SRC:DST:rw. A git repository's hooks and configuration stay
read-only there, unless --write names them.

When a rule of the policy wants a person to decide, it asks at the terminal.

The exit status is the command's, or 125 if Writ itself refuses or fails.`,
		Example: `  writ run --allow 'GET example.com/**' -- curl https://example.com/
  writ run --mount .:/work:rw -- make test
  writ run --policy policy.yaml --step step.json --ledger ledger.jsonl --tool ./bin -- agent`,
		Annotations: map[string]string{relaysStatus: "yes"},
		RunE:        func(command *cobra.Command, argv []string) error { return a.run(command.Context(), f, argv) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.Var(flagValue(&f.policyFile, "FILE", parseName), "policy", "the most that the run may do, in YAML or JSON")
	flags.Var(flagValue(&f.step.file, "FILE", parseName), "step", "a capability request, in place of --allow, --preset and --write")
	f.step.register(flags, "as long as the command")
	flags.StringArrayVar(&f.mounts, "mount", nil, "show a path of this machine, read-only unless rw: `SRC:DST[:rw]`")
	flags.StringArrayVar(&f.tools, "tool", nil, "show `DIR` of this machine read-only, with DIR/bin and DIR on PATH")
	flags.Var(flagValue(&f.image, "REF", parseName), "image", "in place of this machine's programs: a registry's image, or the archive or OCI layout at ./PATH")
	substrateFlag(flags, &f.substrate)
	f.command.register(flags)
	flags.Var(flagValue(&f.ledgerFile, "FILE", parseName), "ledger", "write the signed ledger here")
	f.register(flags, "720h, the most")
	return command
}

func (a *app) run(ctx context.Context, f runFlags, argv []string) error {
	p, err := a.plan(f, argv)
	if err != nil {
		return err
	}
	var ledgerFile *transfer.File
	if f.ledgerFile != "" {
		if f.ledgerFile == standardStream {
			return errors.New("--ledger: standard output is the command's, so name a file")
		}
		if ledgerFile, err = transfer.PrepareFile(f.ledgerFile); err != nil {
			return fmt.Errorf("--ledger: %w", err)
		}
		defer ledgerFile.Close()
	}
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	private, err := a.Machine.StartPrivate(ctx, p.private)
	if err != nil {
		return outcome(ctx, client.Exit{}, err)
	}
	a.warnUnenforced(private.Unenforced, f.limits)

	var exit client.Exit
	var afterwards error
	if p.sandbox.Run, err = startRun(ctx, private.Client, p); err == nil {
		gate := relay.NewGate()
		a.notes, p.job.questioned = display.To(gate.Writer(a.Stderr)), true
		stopAsking := a.askAboutEscalations(ctx, private.Approver, gate)
		exit, err = a.runInNewSandbox(ctx, relay.Relay{
			Client: private.Client, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr, Signals: signals, Gate: gate,
		}, p)
		stopAsking()
		afterwards = a.account(ctx, private.Client, p.sandbox.Run, ledgerFile)
	}
	if afterwards = errors.Join(afterwards, private.Close(), a.mendRepositories(p)); afterwards != nil {
		return errors.Join(err, afterwards)
	}
	return outcome(ctx, exit, err)
}

func startRun(ctx context.Context, c *client.Client, p plan) (string, error) {
	document, err := json.Marshal(p.policy)
	if err != nil {
		return "", err
	}
	if _, err := c.PutPolicy(ctx, history.PrivatePolicyName, document); err != nil {
		return "", err
	}
	// The arguments stay out of the ledger, since they may hold secrets.
	metadata := map[string]string{"program": p.job.command.Argv[0]}
	p.added.Record(metadata)
	run, err := c.CreateRun(ctx, client.RunRequest{Policy: history.PrivatePolicyName, Metadata: metadata})
	return run.ID, err
}

func (a *app) runInNewSandbox(ctx context.Context, r relay.Relay, p plan) (client.Exit, error) {
	// An interrupt waits for the boot, so that there is a sandbox to delete and its ledger is whole.
	booting, cancel := cleanUpContext(ctx)
	defer cancel()
	sandbox, err := r.Client.CreateSandbox(booting, p.sandbox)
	if err != nil {
		return client.Exit{}, err
	}
	r.Sandbox = sandbox.ID
	result, err := a.perform(ctx, r, p.job)
	if client.ErrorCode(err) == "escalation_required" {
		err = withHint(err, "the policy's scope must cover all that the step asks for, unless --escalate REASON puts it to the policy's rules")
	}
	if err != nil && ctx.Err() == nil {
		if run, runErr := r.Client.Run(ctx, p.sandbox.Run); runErr == nil && run.State == stateRevoked {
			err = errors.New("the run was revoked")
		}
	}
	deleting, cancel := cleanUpContext(ctx)
	defer cancel()
	if deleteErr := r.Client.DeleteSandbox(deleting, sandbox.ID); deleteErr != nil && !hasEnded(deleteErr) {
		err = errors.Join(err, fmt.Errorf("delete the sandbox: %w", deleteErr))
	}
	return result.Exit, err
}

// account lists a run's denials, and saves its ledger if there is a file for it.
func (a *app) account(ctx context.Context, c *client.Client, run string, file *transfer.File) error {
	ctx = context.WithoutCancel(ctx)
	var denials timeline.Denials
	err := withLedger(ctx, c, run, func(export io.Reader) error {
		return timeline.Read(export, func(entry ledger.Entry, _ []byte) error {
			denials.Add(entry)
			return nil
		})
	})
	denials.Print(a.notes)
	if err == nil && file != nil {
		err = withLedger(ctx, c, run, func(export io.Reader) error { return file.Fill(export, 0o666) })
	}
	if err != nil {
		return fmt.Errorf("export the ledger: %w", err)
	}
	return nil
}

func withLedger(ctx context.Context, c *client.Client, run string, use func(io.Reader) error) error {
	export, err := c.Ledger(ctx, run)
	if err != nil {
		return err
	}
	defer export.Close()
	return use(export)
}
