package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// DemandedTimeout is what a sandbox with a timeout gets when it resumes on demand.
const DemandedTimeout = 5 * time.Minute

// SetTimeout moves a sandbox's timeout, within its lifetime. With onlyLater it is never brought forward.
func (l *Lifecycle) SetTimeout(ctx context.Context, caller access.Caller, id string, timeout time.Duration, onlyLater bool) (store.Sandbox, error) {
	if _, err := caller.FindSandbox(ctx, l.Store.Reader, id, access.ToUse); err != nil {
		return store.Sandbox{}, err
	}
	return l.change(ctx, id, func(_ store.Tx, sandbox *store.Sandbox) error {
		if at := store.Now().Add(timeout); !onlyLater || (!sandbox.TimeoutAt.IsZero() && at.After(sandbox.TimeoutAt)) {
			sandbox.TimeoutAt = at
		}
		return router.RequireLive(*sandbox)
	})
}

// TimeOut ends or pauses a sandbox that the sweep has found past its timeout, unless that has just been moved.
func (l *Lifecycle) TimeOut(ctx context.Context, id string) error {
	d := driver{Lifecycle: l}
	var err error
	d.sandbox, err = l.change(ctx, id, func(tx store.Tx, sandbox *store.Sandbox) error {
		switch {
		case sandbox.State != store.Running || time.Now().Before(sandbox.TimeoutAt):
			return errDone
		case !sandbox.Settings.PauseOnTimeout:
			return markStopping(ctx, tx, sandbox, layout.EndOfLifetime)
		}
		// A pause that fails is tried again only after a while.
		sandbox.TimeoutAt = store.Now().Add(time.Minute)
		if requireSpace(ctx, tx.Reader, *sandbox) != nil {
			return nil
		}
		return begin(ctx, tx, sandbox, store.Operation{Goal: store.ToPause, By: "its timeout", FilesOnly: sandbox.Settings.FilesOnTimeout})
	})
	switch {
	case errors.Is(err, errDone):
		return nil
	case err != nil:
		return err
	case d.sandbox.State == store.Stopping:
		_, err = l.Stop(ctx, d.sandbox)
		return err
	}
	return d.drive()
}
