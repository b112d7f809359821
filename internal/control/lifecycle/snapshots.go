package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// MaxKeptSnapshots is how many one run may keep.
	MaxKeptSnapshots = 64
	// MaxSnapshotBytes is how much a run's snapshots may take before only an administrator can ask for another.
	MaxSnapshotBytes = 32 << 30
	// holdTime is how long a snapshot that no sandbox refers to outlasts the replica that is taking it.
	holdTime = 10 * time.Second
)

// requireSpaceFor lets an administrator pass a run's limit, but not the tenant's quota.
func requireSpaceFor(ctx context.Context, db store.Reader, caller access.Caller, sandbox store.Sandbox) error {
	if caller.Role == access.Admin {
		return quota.RequireStorage(ctx, db, sandbox.Tenant)
	}
	return requireSpace(ctx, db, sandbox)
}

func requireSpace(ctx context.Context, db store.Reader, sandbox store.Sandbox) error {
	used, err := db.SnapshotBytes(ctx, sandbox.Run, sandbox.Snapshot)
	if err == nil && used >= MaxSnapshotBytes {
		return fault.New(fault.LimitExceeded, "the run's snapshots take %d GiB, and the limit is %d; delete some, or sandboxes that are paused", used>>30, MaxSnapshotBytes>>30)
	}
	return cmp.Or(err, quota.RequireStorage(ctx, db, sandbox.Tenant))
}

func newSnapshot(of store.Sandbox) store.Snapshot {
	return store.Snapshot{
		ID: ids.New("snp"), Tenant: of.Tenant, StartedBy: of.StartedBy, Run: of.Run,
		Sandbox: of.ID(), Generation: of.Route.Generation, Worker: of.Route.Worker,
		Template: of.Template, Limits: of.Limits, Standing: of.Standing, Settings: of.Settings, CreatedAt: store.Now(),
	}
}

// save is the first stage of a pause or a move. After a failure the execution serves again.
func (d *driver) save(ctx context.Context) error {
	var manifest *pb.Manifest
	failure := d.ask(ctx, transferTimeout, func(ctx context.Context, worker pb.WorkerServiceClient) (err error) {
		manifest, err = worker.Save(ctx, &pb.SaveRequest{Snapshot: d.sandbox.Saving, Hold: true, Turn: d.sandbox.Turn})
		return cmp.Or(err, checkManifest(manifest, d.sandbox.Saving))
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return d.advance(ctx, func(tx store.Tx, sandbox *store.Sandbox) error {
		if failure != nil {
			fail(&sandbox.Operation, fault.Unavailable, "the sandbox could not be saved, and stays where it is: %s", detailOf(failure))
			enter(sandbox, store.Activating)
			return abandon(ctx, tx, sandbox)
		}
		snapshot, err := tx.Snapshot(ctx, sandbox.Saving)
		if sandbox.Saving = ""; err != nil {
			return err
		}
		enter(sandbox, store.Retiring)
		return complete(ctx, tx, snapshot, manifest, sandbox, sandbox.Operation.By)
	})
}

// abandon leaves the snapshot that a sandbox was saving to be collected, once no part of it can be on its way.
func abandon(ctx context.Context, tx store.Tx, sandbox *store.Sandbox) error {
	snapshot, err := tx.Snapshot(ctx, sandbox.Saving)
	if err != nil {
		return err
	}
	sandbox.Saving, snapshot.HeldUntil = "", time.Now().Add(holdTime)
	return tx.PutSnapshot(ctx, snapshot)
}

// complete makes a snapshot whole and, unless that is nil, a sandbox's latest.
func complete(ctx context.Context, tx store.Tx, snapshot store.Snapshot, manifest *pb.Manifest, latestOf *store.Sandbox, by string) error {
	run, runErr := tx.Run(ctx, snapshot.Run)
	encoded, err := proto.Marshal(manifest)
	if err = cmp.Or(runErr, err); err != nil {
		return err
	}
	for _, part := range manifest.GetParts() {
		snapshot.Size += part.GetSize()
	}
	if snapshot.Manifest, snapshot.Labels = encoded, run.Labels; latestOf != nil {
		latestOf.Snapshot, latestOf.Recoveries, latestOf.Operation.FromFiles = snapshot.ID, 0, false
	}
	entry := ledger.Entry{Kind: ledger.SnapshotTaken, Sandbox: snapshot.Sandbox, Snapshot: snapshot.ID, By: by, Labels: run.Labels}
	return cmp.Or(tx.PutSnapshot(ctx, snapshot), tx.Append(ctx, run.ID, entry))
}

// withSnapshot calls use with a snapshot of a sandbox as it is now. A running one goes on, and a paused one stays paused.
func (l *Lifecycle) withSnapshot(ctx context.Context, caller access.Caller, id string, use func(source store.Sandbox, snapshot string) error) error {
	if _, err := caller.FindSandbox(ctx, l.Store.Reader, id, access.ToUse); err != nil {
		return err
	}
	for {
		source, err := l.awaitRest(ctx, id)
		if err = cmp.Or(err, router.RequireLive(source)); err != nil {
			return err
		}
		if source.State == store.Paused {
			return use(source, source.Snapshot)
		}
		if err := requireSpaceFor(ctx, l.Store.Reader, caller, source); err != nil {
			return err
		}
		if err := l.whileHeld(ctx, source, caller.Name, use); !errors.Is(err, router.ErrGone) {
			return err
		}
	}
}

func (l *Lifecycle) whileHeld(ctx context.Context, source store.Sandbox, by string, use func(store.Sandbox, string) error) error {
	snapshot := newSnapshot(source)
	snapshot.HeldUntil = time.Now().Add(holdTime)
	if err := l.Store.Write(ctx, func(tx store.Tx) error { return tx.PutSnapshot(ctx, snapshot) }); err != nil {
		return err
	}
	var holding sync.WaitGroup
	defer holding.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	holding.Go(func() { l.keepHeld(ctx, snapshot.ID) })
	if err := l.take(ctx, source, snapshot.ID, by); err != nil {
		return err
	}
	return use(source, snapshot.ID)
}

func (l *Lifecycle) keepHeld(ctx context.Context, id string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(holdTime / 4):
			// If this keeps failing, the snapshot is collected and its taking fails.
			_ = l.Store.Write(ctx, func(tx store.Tx) error { return tx.HoldSnapshot(ctx, id, time.Now().Add(holdTime)) })
		}
	}
}

func (l *Lifecycle) take(ctx context.Context, source store.Sandbox, id, by string) error {
	var manifest *pb.Manifest
	saving, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	err := l.Router.At(saving, source, "", func(ctx context.Context, link router.Link) (err error) {
		if manifest, err = link.Worker().Save(ctx, &pb.SaveRequest{Snapshot: id}); err == nil {
			err = checkManifest(manifest, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = l.change(ctx, source.ID(), func(tx store.Tx, sandbox *store.Sandbox) error {
		snapshot, err := tx.Snapshot(ctx, id)
		if err != nil {
			return err
		}
		// That of a pause or a move is later.
		if !sandbox.Has(source.Route) || sandbox.State == store.Retiring {
			sandbox = nil
		}
		return complete(ctx, tx, snapshot, manifest, sandbox, by)
	})
	return err
}

// Snapshot saves a sandbox, and keeps the snapshot until it is deleted or its run is revoked.
func (l *Lifecycle) Snapshot(ctx context.Context, caller access.Caller, id string) (store.Snapshot, error) {
	return l.SnapshotAs(ctx, caller, id, "", false)
}

// SnapshotAs is Snapshot under a name. With filesOnly, sandboxes start from its files.
func (l *Lifecycle) SnapshotAs(ctx context.Context, caller access.Caller, id, name string, filesOnly bool) (snapshot store.Snapshot, err error) {
	// A name stands in for a template, for the key that started the run.
	if err := caller.Require("name a snapshot", access.Admin, access.Agent); name != "" && err != nil {
		return snapshot, err
	}
	err = l.withSnapshot(ctx, caller, id, func(source store.Sandbox, taken string) error {
		return l.Store.Write(ctx, func(tx store.Tx) error {
			run, runErr := tx.Run(ctx, source.Run)
			kept, keptErr := tx.KeptSnapshots(ctx, store.Visible{Tenant: source.Tenant, Run: source.Run}, store.Page{Limit: MaxKeptSnapshots})
			snapshot, err = tx.Snapshot(ctx, taken)
			switch err = cmp.Or(runErr, keptErr, err); {
			case errors.Is(err, store.ErrNotFound):
				return fault.New(fault.Conflict, "the sandbox changed while its snapshot was being kept")
			case err != nil:
				return err
			case run.RevokedBy != "":
				return router.ErrRunRevoked
			case len(kept) >= MaxKeptSnapshots:
				return fault.New(fault.LimitExceeded, "the run keeps %d snapshots, which is the limit", MaxKeptSnapshots)
			}
			snapshot.Kept, snapshot.HeldUntil, snapshot.Name = true, time.Time{}, cmp.Or(name, snapshot.Name)
			snapshot.Settings.FilesOnly = filesOnly || source.Settings.FilesOnly
			return tx.PutSnapshot(ctx, snapshot)
		})
	})
	return snapshot, err
}

// Snapshots lists the kept ones that the caller can see, of one run unless that is empty.
func (l *Lifecycle) Snapshots(ctx context.Context, caller access.Caller, run string, page store.Page) ([]store.Snapshot, error) {
	visible, err := l.visible(ctx, caller, run)
	if err != nil {
		return nil, err
	}
	return l.Store.KeptSnapshots(ctx, visible, page)
}

// SnapshotsCalled is Snapshots for one ID or name, and another spelling of that name.
func (l *Lifecycle) SnapshotsCalled(ctx context.Context, caller access.Caller, name, alias string) ([]store.Snapshot, error) {
	visible, err := l.visible(ctx, caller, "")
	if err != nil {
		return nil, err
	}
	return l.Store.KeptSnapshotsCalled(ctx, visible, name, alias)
}

// FindSnapshot returns a kept one.
func (l *Lifecycle) FindSnapshot(ctx context.Context, caller access.Caller, id string) (store.Snapshot, error) {
	return caller.FindSnapshot(ctx, l.Store.Reader, id, access.ToRead)
}

// DeleteSnapshot lets go of a kept one. It is collected once no sandbox would go back to it.
func (l *Lifecycle) DeleteSnapshot(ctx context.Context, caller access.Caller, id string) error {
	return l.Store.Write(ctx, func(tx store.Tx) error {
		snapshot, err := caller.FindSnapshot(ctx, tx.Reader, id, access.ToUse)
		if err != nil {
			return err
		}
		snapshot.Kept = false
		return tx.PutSnapshot(ctx, snapshot)
	})
}

// Collect removes the snapshots that nothing refers to, some at each call. One goroutine calls it.
func (l *Lifecycle) Collect(ctx context.Context) error {
	overheld, overheldErr := l.Store.OverheldSnapshots(ctx, time.Now())
	garbage, next, err := l.Store.GarbageSnapshots(ctx, l.collected)
	l.collected = next
	for _, snapshot := range overheld {
		err = cmp.Or(err, l.Store.Write(ctx, func(tx store.Tx) error { return tx.HoldSnapshot(ctx, snapshot.ID, time.Time{}) }))
	}
	for _, snapshot := range garbage {
		failure := l.Blobs.Remove(ctx, snapshot.ID)
		if failure == nil {
			failure = l.Store.Write(ctx, func(tx store.Tx) error { return tx.DeleteSnapshot(ctx, snapshot.ID) })
		}
		err = cmp.Or(err, failure)
	}
	return cmp.Or(overheldErr, err)
}
