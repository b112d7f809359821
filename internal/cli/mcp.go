package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/mcpserver"
	"github.com/writ-sandbox/writ/internal/cli/relay"
	"github.com/writ-sandbox/writ/internal/cli/transfer"
)

const (
	// mcpLifetime is the longest that a key other than an administrator's may ask for.
	mcpLifetime = 24 * time.Hour
	// mcpPatience is under the minute after which many clients give up on a call.
	mcpPatience = 45 * time.Second
)

// mcpFlags are the flags of writ mcp.
type mcpFlags struct {
	// runFlags are for a sandbox with no server, but for its limits.
	runFlags
	remote   client.SandboxRequest
	existing string
	overHTTP bool
	listen   string
	patience time.Duration
}

func (a *app) mcpCommand() *cobra.Command {
	var f mcpFlags
	command := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Give an MCP client a sandbox, in which each tool call is one step",
		Long: `Give an MCP client a sandbox, in which each tool call is one step.

With --policy, --mount, --tool or --image it needs no server. Otherwise it uses the
one at WRIT_URL. It speaks on standard input and output or, with --http, to any
client that has the key: WRIT_MCP_KEY, or else one that it prints.

The sandbox is deleted at the end, unless --sandbox named it.`,
		Example: `  writ mcp --policy policy.yaml --mount .:/work:rw
  writ mcp --policy-name invoices --http`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.mcp(command.Context(), f) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(flagValue(&f.policyFile, "FILE", parseName), "policy", "with no server: the most that the model may ask for")
	flags.StringArrayVar(&f.mounts, "mount", nil, "with no server: show every call a path of this machine: `SRC:DST[:rw]`")
	flags.StringArrayVar(&f.tools, "tool", nil, "with no server: show `DIR` of this machine read-only, and put it on PATH")
	flags.Var(flagValue(&f.image, "REF", parseName), "image", "with no server: start from this OCI image")
	flags.Var(flagValue(&f.remote.Policy, "NAME", parseName), "policy-name", "on a server: start a run under this stored policy")
	flags.Var(flagValue(&f.remote.Run, "ID", parseName), "run", "on a server: join this run")
	flags.Var(flagValue(&f.remote.Template, "NAME", parseName), "template", "on a server: start from this template")
	flags.Var(flagValue(&f.existing, "ID", parseName), "sandbox", "on a server: use this sandbox, and leave it")
	flags.BoolVar(&f.overHTTP, "http", false, "serve streamable HTTP")
	flags.Var(flagValue(&f.listen, "ADDR", parseName), "listen", "serve streamable HTTP here (default "+mcpAddress+")")
	flags.Var(flagValue(&f.patience, "DURATION", parseDuration), "approval-wait", "how long one call waits for a person's approval (default 45s)")
	flags.Var(flagValue(&f.ledgerFile, "FILE", parseName), "ledger", "write the signed ledger here at the end")
	f.register(flags, "720h with no server, else 24h")
	return command
}

func (f mcpFlags) isPrivate() bool {
	return f.policyFile != "" || f.image != "" || f.mounts != nil || f.tools != nil
}

func (f mcpFlags) check() error {
	describesRemote := f.remote.Policy != "" || f.remote.Run != "" || f.remote.Template != ""
	switch {
	case f.isPrivate() && (describesRemote || f.existing != ""):
		return errors.New("--policy, --mount, --tool and --image use no server, so they do not go with --policy-name, --run, --template or --sandbox")
	case f.existing != "" && (describesRemote || f.limitFlags != limitFlags{}):
		return errors.New("--sandbox names one that exists, so it takes no policy, run, template or limit")
	case f.policyFile == standardStream || f.ledgerFile == standardStream:
		return errors.New("standard input and output are the MCP client's, so name a file")
	}
	return nil
}

// mcpSession is what writ mcp has made ready before it starts a sandbox.
type mcpSession struct {
	mcpFlags
	options mcpserver.Options
	door    mcpDoor
	ledger  *transfer.File
}

func (a *app) mcp(ctx context.Context, f mcpFlags) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	s := mcpSession{mcpFlags: f, options: mcpserver.Options{Version: a.Version, Waiting: mcpserver.Waiting{
		Patience: cmp.Or(f.patience, mcpPatience), Announce: func(step client.Step) { announcePending(a.notes, step) },
	}}}
	if f.ledgerFile != "" {
		if s.ledger, err = transfer.PrepareFile(f.ledgerFile); err != nil {
			return fmt.Errorf("--ledger: %w", err)
		}
		defer s.ledger.Close()
	}
	if f.overHTTP || f.listen != "" {
		if s.door, err = openMCPDoor(cmp.Or(f.listen, mcpAddress)); err != nil {
			return err
		}
		defer s.door.listener.Close()
	}
	ctx, signals := relay.CatchSignals(ctx)
	defer signals.Release()
	if f.isPrivate() {
		return a.mcpInPrivate(ctx, s)
	}
	if s.options.Client, err = connect(); err != nil {
		return withHint(err, "set WRIT_URL and WRIT_KEY, or use no server with --policy FILE")
	}
	f.remote.Limits, f.remote.LifetimeSeconds = f.limits, cmp.Or(int64(f.lifetimeSeconds), int64(mcpLifetime.Seconds()))
	return a.mcpInSandbox(ctx, s, f.remote)
}

func (a *app) mcpInPrivate(ctx context.Context, s mcpSession) error {
	p, err := a.plan(s.runFlags, []string{"writ mcp"})
	if err != nil {
		return err
	}
	private, err := a.Machine.StartPrivate(ctx, p.private)
	if err != nil {
		return err
	}
	s.options.Client, s.options.Cwd = private.Client, p.job.command.Cwd
	if p.sandbox.Run, err = startRun(ctx, private.Client, p); err == nil {
		err = a.mcpInSandbox(ctx, s, p.sandbox)
	}
	return errors.Join(err, private.Close(), a.mendRepositories(p))
}

func (a *app) mcpInSandbox(ctx context.Context, s mcpSession, request client.SandboxRequest) (err error) {
	c := s.options.Client
	if s.existing != "" {
		s.options.Sandbox, err = c.Sandbox(ctx, s.existing)
	} else {
		// An interrupt waits for the boot, so that there is a sandbox to delete.
		booting, cancel := cleanUpContext(ctx)
		defer cancel()
		s.options.Sandbox, err = c.CreateSandbox(booting, request)
	}
	if err != nil {
		return err
	}
	sandbox := s.options.Sandbox
	a.warnUnenforced(sandbox.Unenforced, s.limits)
	a.notes.Linef("writ: serving sandbox %s of run %s", sandbox.ID, sandbox.Run)
	err = a.serveMCP(ctx, s.options, s.door)
	if s.existing == "" {
		deleting, cancel := cleanUpContext(ctx)
		defer cancel()
		if deleteErr := c.DeleteSandbox(deleting, sandbox.ID); deleteErr != nil && !hasEnded(deleteErr) {
			err = errors.Join(err, fmt.Errorf("delete the sandbox: %w", deleteErr))
		}
	}
	return errors.Join(err, a.account(ctx, c, sandbox.Run, s.ledger))
}
