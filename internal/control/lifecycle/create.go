package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// MaxSandboxes is how many one run may have at once.
const MaxSandboxes = 64

// Create returns when the sandbox is running.
func (l *Lifecycle) Create(ctx context.Context, caller access.Caller, request Request) (store.Sandbox, error) {
	if request.Snapshot == "" {
		template, err := FindTemplate(ctx, l.Store.Reader, caller.Tenant, request.Template)
		if err != nil {
			return store.Sandbox{}, err
		}
		return l.CreateFrom(ctx, caller, request, template.Content)
	}
	from, err := caller.FindSnapshot(ctx, l.Store.Reader, request.Snapshot, access.ToUse)
	if err == nil {
		request.NewRun = request.NewRun && caller.Run == ""
		err = request.inherit(from)
	}
	if err = cmp.Or(err, request.complete(caller)); err != nil {
		return store.Sandbox{}, err
	}
	return l.create(ctx, caller, request, store.ToCreate)
}

// Fork starts a copy of a sandbox, with its memory, processes and files but none of its steps, in the same run.
func (l *Lifecycle) Fork(ctx context.Context, caller access.Caller, id, worker string) (store.Sandbox, error) {
	forks, err := l.ForkMany(ctx, caller, id, worker, 1, 0)
	if err != nil {
		return store.Sandbox{}, err
	}
	return forks[0].Sandbox, forks[0].Err
}

// Forked is the outcome of one fork.
type Forked struct {
	store.Sandbox
	Err error
}

// ForkMany is Fork for several copies of one moment. A timeout of zero means what is left of the source's, if it has one.
func (l *Lifecycle) ForkMany(ctx context.Context, caller access.Caller, id, worker string, count int, timeout time.Duration) ([]Forked, error) {
	if count < 1 || count >= MaxSandboxes {
		return nil, fault.New(fault.Invalid, "a sandbox is forked 1 to %d times at once", MaxSandboxes-1)
	}
	forks := make([]Forked, count)
	return forks, l.withSnapshot(ctx, caller, id, func(source store.Sandbox, snapshot string) error {
		request := Request{
			Run: source.Run, Snapshot: snapshot, FromFiles: source.Settings.FilesOnly, Worker: worker, Template: source.Template, Limits: source.Limits,
			LifetimeSeconds: max(int64(cmp.Or(source.LifetimeLeft, time.Until(source.ExpiresAt)).Seconds()), 1),
			IdleSeconds:     source.IdleSeconds, ResumeOnDemand: source.ResumeOnDemand, Timeout: timeout, Settings: source.Settings,
		}
		if timeout == 0 && !source.TimeoutAt.IsZero() {
			request.Timeout = max(time.Until(source.TimeoutAt), time.Second)
		}
		if caller.Role != access.Admin {
			request.LifetimeSeconds = min(request.LifetimeSeconds, int64(MaxAgentLifetime.Seconds()))
		}
		if err := request.complete(caller); err != nil {
			return err
		}
		var forking sync.WaitGroup
		for i := range forks {
			forking.Go(func() { forks[i].Sandbox, forks[i].Err = l.create(ctx, caller, request, store.ToFork) })
		}
		forking.Wait()
		return nil
	})
}

// create stores nothing unless a worker has room.
func (l *Lifecycle) create(ctx context.Context, caller access.Caller, request Request, goal store.Goal) (store.Sandbox, error) {
	run, isNew, err := l.runFor(ctx, caller, request)
	if err != nil {
		return store.Sandbox{}, err
	}
	if len(request.Settings.Volumes) > 0 && (len(run.Labels) > 0 || run.GivesLabels()) {
		return store.Sandbox{}, fault.New(fault.Forbidden, "a run that has or can get labels cannot mount a volume, which would carry its data to runs without them")
	}
	// A pod is taken before the transaction that decides this, so a tenant that is at its quota must not get that far.
	if err := quota.RequireRoom(ctx, l.Store.Reader, run.Tenant, request.Limits.MemoryMB); err != nil {
		return store.Sandbox{}, err
	}
	sandbox := store.Sandbox{
		Route: identity.Route{Sandbox: ids.New("sbx")}, Run: run.ID, Tenant: run.Tenant, StartedBy: run.StartedBy,
		State: store.Placing, Template: request.Template, Limits: request.Limits, Snapshot: request.Snapshot,
		CreatedAt: store.Now(), LifetimeLeft: time.Duration(request.LifetimeSeconds) * time.Second,
		IdleSeconds: request.IdleSeconds, ResumeOnDemand: request.ResumeOnDemand, Turn: 1, Beat: 1,
		Operation: store.Operation{ID: ids.New("op"), Goal: goal, By: caller.Name, Worker: request.Worker, FromFiles: request.FromFiles, Timeout: request.Timeout},
		Settings:  request.Settings,
	}
	if request.Timeout > 0 {
		sandbox.TimeoutAt = sandbox.CreatedAt.Add(request.Timeout)
	}
	if sandbox.Settings.Hidden, err = l.Broker.BindHeaders(run.Compiled, run.Tenant, request.Settings.Hidden); err != nil {
		return store.Sandbox{}, err
	}
	d := driver{Lifecycle: l, sandbox: sandbox}
	// A caller that leaves does not interrupt this, but its place in its tenant's queue counts.
	placing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(l.Life, cancel)()
	err = d.occupy(placing, run.Compiled, func(tx store.Tx) (store.Sandbox, error) {
		if isNew {
			if err := run.Add(ctx, tx, caller); err != nil {
				return sandbox, err
			}
		}
		if sandbox.Settings.Ingress.Public {
			shared := ledger.Entry{Kind: ledger.PortShared, Sandbox: sandbox.ID(), By: caller.Name, Action: ledger.Action{Code: ledger.SharedPublic}}
			if err := tx.Append(ctx, run.ID, shared); err != nil {
				return sandbox, err
			}
		}
		return sandbox, cmp.Or(
			requireRoom(ctx, tx, run.ID), quota.RequireRoom(ctx, tx.Reader, run.Tenant, sandbox.Limits.MemoryMB), inheritLabels(ctx, tx, sandbox), tx.AddSandbox(ctx, sandbox),
		)
	})
	if err != nil {
		return store.Sandbox{}, err
	}
	if sandbox, err = d.finish(ctx); err != nil || ctx.Err() != nil {
		// Its caller does not learn its ID. If this fails, its lifetime still ends it.
		_ = l.delete(l.Life, d.sandbox.ID())
	}
	return sandbox, err
}

func (l *Lifecycle) runFor(ctx context.Context, caller access.Caller, request Request) (run runs.Run, isNew bool, err error) {
	if id := cmp.Or(request.Run, caller.Run); id != "" && request.Policy == "" {
		run, err = l.Runs.Find(ctx, caller, id, access.ToUse)
		return run, false, err
	}
	run, err = l.Runs.Prepare(ctx, caller, policy.RunRequest{Policy: request.Policy})
	return run, true, err
}

func requireRoom(ctx context.Context, tx store.Tx, id string) error {
	run, runErr := tx.Run(ctx, id)
	live, liveErr := tx.LiveSandboxesOf(ctx, id)
	switch err := cmp.Or(runErr, liveErr); {
	case err != nil:
		return err
	case run.RevokedBy != "":
		return router.ErrRunRevoked
	case len(live) >= MaxSandboxes:
		return fault.New(fault.LimitExceeded, "the run has %d sandboxes, which is the limit", MaxSandboxes)
	}
	return nil
}

// inheritLabels puts the labels of a snapshot and a template on the run that they come into, since they hold what those stand for.
func inheritLabels(ctx context.Context, tx store.Tx, sandbox store.Sandbox) error {
	inherited := sandbox.Settings.Root.Labels
	if sandbox.Snapshot != "" {
		snapshot, err := tx.Snapshot(ctx, sandbox.Snapshot)
		if errors.Is(err, store.ErrNotFound) {
			return fault.Unknown("snapshot")
		} else if err != nil {
			return err
		}
		inherited = slices.Concat(inherited, snapshot.Labels)
	}
	if len(inherited) == 0 {
		return nil
	}
	run, err := tx.Run(ctx, sandbox.Run)
	labels := policy.SortedSet(run.Labels, inherited)
	if err != nil || len(labels) == len(run.Labels) {
		return err
	}
	run.Labels = labels
	entry := ledger.Entry{Kind: ledger.RunLabelled, Sandbox: sandbox.ID(), Snapshot: sandbox.Snapshot, Labels: labels}
	return cmp.Or(tx.UpdateRun(ctx, run), tx.Append(ctx, run.ID, entry))
}
