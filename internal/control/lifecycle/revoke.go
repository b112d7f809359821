package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// revocation is marked in one transaction, and then confirmed. If that is interrupted, the sweep finishes it.
type revocation struct {
	by        string
	runs      []string
	sandboxes []store.Sandbox
	steps     []store.Step
}

// RevokeRun ends a run for good. It returns when its sandboxes are gone, and may be repeated.
func (l *Lifecycle) RevokeRun(ctx context.Context, caller access.Caller, id string) error {
	return l.revoke(ctx, caller, func(tx store.Tx, r *revocation) error {
		run, err := caller.FindRun(ctx, tx.Reader, id, access.ToRead)
		if err != nil {
			return err
		}
		return r.markRun(ctx, tx, run)
	})
}

// RevokeKey removes a key, and revokes the runs that it started, or is the key of, and the steps that it asked for.
func (l *Lifecycle) RevokeKey(ctx context.Context, caller access.Caller, id string) error {
	if err := caller.Require("revoke keys", access.Admin, access.Approver); err != nil {
		return err
	}
	return l.revoke(ctx, caller, func(tx store.Tx, r *revocation) error {
		key, err := caller.FindKey(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		if caller.Role != access.Admin && key.Role != access.Agent && key.Role != access.RunKey {
			return fault.New(fault.NotPermitted, "an approver may revoke only agents' keys")
		}
		runs, err := tx.RunsStartedBy(ctx, id)
		if err == nil && key.Run != "" {
			runs = make([]store.Run, 1)
			runs[0], err = tx.Run(ctx, key.Run)
		}
		if err == nil {
			r.steps, err = tx.LiveStepsAskedBy(ctx, id)
		}
		for _, step := range r.steps {
			err = cmp.Or(err, broker.MarkRevoked(ctx, tx, step, r.by))
		}
		for _, run := range runs {
			err = cmp.Or(err, r.markRun(ctx, tx, run))
		}
		return cmp.Or(err, tx.DeleteAPIKey(ctx, id), caller.RecordOfKey(ctx, tx, ledger.KeyRevoked, key))
	})
}

func (l *Lifecycle) revoke(ctx context.Context, caller access.Caller, mark func(store.Tx, *revocation) error) error {
	r := &revocation{by: caller.Name}
	ctx = context.WithoutCancel(ctx)
	markErr := l.Store.Write(ctx, func(tx store.Tx) error { return mark(tx, r) })
	if markErr != nil && !store.IsDown(markErr) {
		return markErr
	}
	if markErr != nil {
		// The cut happens even if the disk fails. It cannot be confirmed, so nothing waits long for that.
		const patience = 2 * time.Second
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var confirming errgroup.Group
	for _, sandbox := range r.sandboxes {
		confirming.Go(func() error {
			_, err := l.Stop(ctx, sandbox)
			return err
		})
	}
	// An arm may still be moving when its sandbox is long gone.
	confirming.Go(func() error {
		return l.Broker.ReleaseArms(ctx, func(step store.Step) bool { return slices.Contains(r.runs, step.Run) })
	})
	for _, step := range r.steps {
		confirming.Go(func() error { return l.Broker.Finish(ctx, step) })
	}
	return cmp.Or(markErr, confirming.Wait())
}

func (r *revocation) markRun(ctx context.Context, tx store.Tx, run store.Run) error {
	r.runs = append(r.runs, run.ID)
	steps, stepsErr := tx.LiveSteps(ctx, run.ID, "")
	sandboxes, sandboxesErr := tx.LiveSandboxesOf(ctx, run.ID)
	err := cmp.Or(stepsErr, sandboxesErr)
	if run.RevokedBy == "" {
		run.RevokedBy = r.by
		err = cmp.Or(err, tx.UpdateRun(ctx, run), tx.Append(ctx, run.ID, ledger.Entry{Kind: ledger.RunRevoked, By: r.by}))
	}
	for _, step := range steps {
		err = cmp.Or(err, broker.MarkRevoked(ctx, tx, step, r.by))
	}
	for _, sandbox := range sandboxes {
		if sandbox.State != store.Stopping {
			err = cmp.Or(err, markStopping(ctx, tx, &sandbox, store.RunRevoked))
		}
		err, r.sandboxes = cmp.Or(err, tx.UpdateSandbox(ctx, sandbox)), append(r.sandboxes, sandbox)
	}
	return cmp.Or(err, tx.ReleaseSnapshotsOf(ctx, run.ID))
}
