// Package router reaches executions. Every call that it makes carries a grant for one route and purpose.
package router

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// ErrRunRevoked refuses whatever a revoked run asks for.
var ErrRunRevoked = fault.New(fault.RunRevoked, "the run has been revoked")

// Router is safe for concurrent use.
type Router struct {
	Store   *store.Store
	Keyring *keyring.Keyring
	Fleet   *fleet.Fleet
	// Resume returns once a paused sandbox has been resumed in somebody's name.
	Resume func(ctx context.Context, sandbox, by string) error

	// These count the verdicts of receivers, and the calls and streams that were stopped because their execution was replaced.
	Refreshes, Denials, CancelledLeases atomic.Int64

	routes cache
	leases leases
	signer grant.Signer
}

// Enter authorises the use of a sandbox, as standing.
func (r *Router) Enter(ctx context.Context, caller access.Caller, id string) (Target, error) {
	t := Target{router: r, user: user{caller.ID, id}, by: caller.Name}
	if t.Sandbox, t.cached = r.routes.get(t.user, time.Now()); t.cached {
		return t, nil
	}
	var err error
	asked := time.Now()
	if t.Sandbox, err = caller.FindSandbox(ctx, r.Store.Reader, id, access.ToUse); err != nil {
		return t, err
	}
	r.routes.put(t.user, t.Sandbox, asked)
	return t, RequireLive(t.Sandbox)
}

// ErrGone means that the execution which a call was for has been retired.
var ErrGone = errors.New("the execution has ended")

// At makes a repeatable call of the control plane's own to a sandbox's execution, at any attempt, and never to a later one.
func (r *Router) At(ctx context.Context, sandbox store.Sandbox, step string, call func(context.Context, Link) error) error {
	if !sandbox.State.Resident() {
		return ErrGone
	}
	t := Target{router: r, Sandbox: sandbox, Step: step, pinned: sandbox.Route}
	return t.Do(ctx, Repeatable, call)
}

// Flush returns when what an execution has journalled so far is in the ledger.
func (r *Router) Flush(ctx context.Context, sandbox store.Sandbox) error {
	err := r.At(ctx, sandbox, "", func(ctx context.Context, link Link) error { return link.Flush(ctx) })
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

// Wake resumes a paused sandbox if it does that on demand.
func (r *Router) Wake(ctx context.Context, sandbox store.Sandbox, by string) error {
	switch {
	case sandbox.State != store.Paused:
		return nil
	case sandbox.ResumeOnDemand:
		return r.Resume(ctx, sandbox.ID(), by)
	}
	return fault.New(fault.SandboxPaused, "the sandbox is paused; resume it first")
}

// RequireLive refuses a sandbox that has ended, or is about to.
func RequireLive(sandbox store.Sandbox) error {
	switch {
	case sandbox.Reason == store.RunRevoked:
		return ErrRunRevoked
	case sandbox.State == store.Lost:
		return fault.New(fault.SandboxEnded, "the sandbox was lost: %s", sandbox.Reason)
	case !sandbox.State.Live() || sandbox.State == store.Stopping:
		return fault.New(fault.SandboxEnded, "the sandbox is %s", sandbox.State)
	}
	return nil
}
