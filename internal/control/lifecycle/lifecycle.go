// Package lifecycle starts and ends sandboxes. Its intent is stored before a
// worker is asked, so whatever a crash interrupts is finished later.
package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// StartTimeout is how long a sandbox may take to start.
	StartTimeout = time.Minute
	// MaxSandboxes is how many one run may have at once.
	MaxSandboxes = 64
)

// Lifecycle is the sandboxes of every tenant.
type Lifecycle struct {
	Store       *store.Store
	Runs        runs.Runs
	Broker      *broker.Broker
	Router      router.Router
	Provisioner fleet.Provisioner
}

// Create returns when the sandbox is running.
func (l Lifecycle) Create(ctx context.Context, caller access.Caller, request Request) (store.Sandbox, error) {
	if err := request.complete(caller); err != nil {
		return store.Sandbox{}, err
	}
	run, isNew, err := l.runFor(ctx, caller, request)
	if err != nil {
		return store.Sandbox{}, err
	}
	id, now := ids.New("sbx"), store.Now()
	worker, err := l.Provisioner.Acquire(ctx, id, request.Worker)
	if err != nil {
		return store.Sandbox{}, err
	}
	sandbox := store.Sandbox{
		Route: identity.Route{Sandbox: id, Generation: 1, Worker: worker.Name, Substrate: worker.Substrate, Attempt: 1},
		Run:   run.ID, Tenant: run.Tenant, StartedBy: run.StartedBy, State: store.Starting, Template: request.Template, Limits: request.Limits,
		CreatedAt: now, ExpiresAt: now.Add(time.Duration(request.LifetimeSeconds) * time.Second),
	}
	start, err := l.startRequest(ctx, &sandbox, run)
	if err != nil {
		return store.Sandbox{}, err
	}
	err = l.Store.Write(ctx, func(tx store.Tx) error {
		if isNew {
			if err := run.Add(ctx, tx, caller); err != nil {
				return err
			}
		}
		if err := requireRoom(ctx, tx, run.ID); err != nil {
			return err
		}
		started := ledger.Entry{
			Kind: ledger.ExecutionStarted, Sandbox: id, Execution: &sandbox.Route, By: caller.Name, Capabilities: sandbox.Standing, ExpiresAt: sandbox.ExpiresAt,
		}
		return cmp.Or(tx.AddSandbox(ctx, sandbox), tx.Append(ctx, run.ID, started))
	})
	if err != nil {
		return store.Sandbox{}, err
	}
	if err := l.start(ctx, sandbox, start); err != nil {
		_ = l.Stop(context.WithoutCancel(ctx), sandbox) // otherwise the sweep stops it
		return store.Sandbox{}, err
	}
	sandbox.State = store.Running
	return sandbox, nil
}

func requireRoom(ctx context.Context, tx store.Tx, id string) error {
	run, runErr := tx.Run(ctx, id)
	live, liveErr := tx.LiveSandboxesOf(ctx, id)
	switch err := cmp.Or(runErr, liveErr); {
	case err != nil:
		return err
	case run.RevokedBy != "":
		return broker.ErrRunRevoked
	case len(live) >= MaxSandboxes:
		return fault.New(fault.LimitExceeded, "the run has %d sandboxes, which is the limit", MaxSandboxes)
	}
	return nil
}

func (l Lifecycle) runFor(ctx context.Context, caller access.Caller, request Request) (run runs.Run, isNew bool, err error) {
	if id := cmp.Or(request.Run, caller.Run); id != "" && request.Policy == "" {
		run, err = l.Runs.Find(ctx, caller, id, access.ToUse)
		return run, false, err
	}
	run, err = l.Runs.Prepare(ctx, caller, policy.RunRequest{Policy: request.Policy})
	return run, true, err
}

func (l Lifecycle) startRequest(ctx context.Context, sandbox *store.Sandbox, run runs.Run) (*pb.StartRequest, error) {
	standing, err := l.Broker.FirstStanding(ctx, sandbox, run.Run, run.Compiled)
	if err != nil {
		return nil, err
	}
	root := l.Router.Keyring.Keys().Gateway
	issuer, err := root.Intermediate("Writ gateway of "+sandbox.ID(), sandbox.CreatedAt, sandbox.ExpiresAt.Add(time.Minute))
	return &pb.StartRequest{
		Activation:      &pb.Activation{Standing: standing, IssuerCertificate: issuer.CertificateDER, IssuerKey: issuer.KeyDER},
		RootCertificate: root.PEM(), Limits: wireLimits(sandbox.Limits), Asks: run.GivesHostsQuestions(),
	}, err
}

func (l Lifecycle) start(ctx context.Context, sandbox store.Sandbox, request *pb.StartRequest) error {
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if _, err := l.Router.To(sandbox.Route, "").Worker().Start(ctx, request); err != nil {
		return router.Explain(err)
	}
	// The run may have gained labels meanwhile, and nothing may run before standing has been held to them.
	for {
		var behind bool
		err := l.Store.Write(ctx, func(tx store.Tx) error {
			current, sandboxErr := tx.Sandbox(ctx, sandbox.ID())
			run, runErr := tx.Run(ctx, sandbox.Run)
			if err := cmp.Or(sandboxErr, runErr); err != nil || current.State != store.Starting {
				return cmp.Or[error](err, fault.New(fault.Unavailable, "the sandbox ended while it was starting: %s", current.Reason))
			}
			if behind = current.LabelsApplied < len(run.Labels); !behind {
				current.State = store.Running
			}
			return tx.UpdateSandbox(ctx, current)
		})
		if err != nil || !behind {
			return err
		}
		if err := l.Broker.RequalifyStanding(ctx, sandbox.ID()); err != nil {
			return err
		}
	}
}

// Find returns a sandbox that has not been deleted.
func (l Lifecycle) Find(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	return caller.FindSandbox(ctx, l.Store.Reader, id, access.ToRead)
}

// List returns the sandboxes that the caller can see, of one run unless that is empty.
func (l Lifecycle) List(ctx context.Context, caller access.Caller, run string, page store.Page) ([]store.Sandbox, error) {
	visible := caller.Visible()
	if run != "" {
		if _, err := caller.FindRun(ctx, l.Store.Reader, run, access.ToRead); err != nil {
			return nil, err
		}
		visible.Run = run
	}
	return l.Store.Sandboxes(ctx, visible, page)
}

// Delete returns when the sandbox's processes are gone and its journal is in the ledger.
func (l Lifecycle) Delete(ctx context.Context, caller access.Caller, id string) error {
	sandbox, err := caller.FindSandbox(ctx, l.Store.Reader, id, access.ToUse)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err = l.Store.Write(ctx, func(tx store.Tx) error {
		if sandbox, err = tx.Sandbox(ctx, id); err != nil {
			return err
		}
		if sandbox.State.Live() {
			sandbox.State, sandbox.Reason = store.Stopping, ""
		} else {
			sandbox.State = store.Deleted
		}
		return tx.UpdateSandbox(ctx, sandbox)
	})
	if err != nil || sandbox.State == store.Deleted {
		return err
	}
	return l.Stop(ctx, sandbox)
}

// Stop has the worker end a sandbox's execution. It may be repeated.
func (l Lifecycle) Stop(ctx context.Context, sandbox store.Sandbox) error {
	if _, err := router.Call(ctx, l.Router.To(sandbox.Route, "").Worker().Stop, &pb.StopRequest{}); err != nil {
		return err
	}
	// A worker that had the execution has reported its end by now. One that never had it has not.
	return l.RecordMissing(ctx, sandbox)
}
