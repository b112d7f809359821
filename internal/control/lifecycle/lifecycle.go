// Package lifecycle starts, pauses, moves and ends sandboxes. Its intent is stored before a
// worker is asked, so whatever a crash interrupts is finished later, by any replica.
package lifecycle

import (
	"context"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/silence"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Lifecycle is the sandboxes of every tenant.
type Lifecycle struct {
	Store       *store.Store
	Runs        runs.Runs
	Broker      *broker.Broker
	Router      *router.Router
	Provisioner fleet.Provisioner
	Blobs       blobs.Store
	// Launch runs a template's start command, and returns when that is ready.
	Launch func(ctx context.Context, caller access.Caller, sandbox string, content store.Content) error
	// Life ends when this replica stops, and with it the operations that it owns. Callers that leave end none.
	Life context.Context

	// beats belongs to Orphans.
	beats silence.Watch[beat]
	// collected is how far Collect has looked.
	collected string
}

// Find returns a sandbox that has not been deleted.
func (l *Lifecycle) Find(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	return caller.FindSandbox(ctx, l.Store.Reader, id, access.ToRead)
}

// List returns the sandboxes that the caller can see, of one run unless that is empty.
func (l *Lifecycle) List(ctx context.Context, caller access.Caller, run string, page store.Page) ([]store.Sandbox, error) {
	visible, err := l.visible(ctx, caller, run)
	if err != nil {
		return nil, err
	}
	return l.Store.Sandboxes(ctx, visible, page)
}

// Live returns the sandboxes that the caller can see and that have not ended, oldest first.
func (l *Lifecycle) Live(ctx context.Context, caller access.Caller) ([]store.Sandbox, error) {
	return l.Store.LiveSandboxes(ctx, new(caller.Visible()))
}

func (l *Lifecycle) visible(ctx context.Context, caller access.Caller, run string) (_ store.Visible, err error) {
	visible := caller.Visible()
	if run != "" {
		_, err = caller.FindRun(ctx, l.Store.Reader, run, access.ToRead)
		visible.Run = run
	}
	return visible, err
}

// change edits a sandbox in a transaction, and returns it as it was stored.
func (l *Lifecycle) change(ctx context.Context, id string, edit func(store.Tx, *store.Sandbox) error) (sandbox store.Sandbox, err error) {
	err = l.Store.Write(ctx, func(tx store.Tx) error {
		if sandbox, err = tx.Sandbox(ctx, id); err != nil {
			return err
		}
		if err := edit(tx, &sandbox); err != nil {
			return err
		}
		return tx.UpdateSandbox(ctx, sandbox)
	})
	return sandbox, err
}

func enter(sandbox *store.Sandbox, state store.SandboxState) {
	sandbox.State, sandbox.ChangedAt = state, store.Now()
}
