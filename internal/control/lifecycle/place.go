package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// placePatience is how long a sandbox that has lost its worker waits for another before it is left paused.
const placePatience = 30 * time.Second

var errRootWithdrawn = fault.New(fault.SnapshotIncompatible, "the sandbox's processes trust a root that has been withdrawn; start it from its files instead, with from_files")

var startReasons = map[store.Goal]string{
	store.ToResume: ledger.Resumed, store.ToMove: ledger.Moved, store.ToRecover: ledger.Restored, store.ToFork: ledger.Forked, store.ToCreate: ledger.Forked,
}

func (d *driver) place(ctx context.Context) error {
	compiled, err := d.Runs.Terms.Of(ctx, d.sandbox.Run)
	if err != nil {
		return err
	}
	err = d.occupy(ctx, compiled, func(tx store.Tx) (store.Sandbox, error) {
		sandbox, err := tx.Sandbox(ctx, d.sandbox.ID())
		return sandbox, cmp.Or(err, d.requireCurrent(sandbox))
	})
	refusal := fault.From(err)
	if refusal == nil || (refusal.Code == fault.Unavailable && d.sandbox.Operation.Goal == store.ToRecover && time.Since(d.sandbox.ChangedAt) < placePatience) {
		return err
	}
	return d.advance(ctx, func(tx store.Tx, sandbox *store.Sandbox) error {
		if afterFailedStart(sandbox, refusal.Code, refusal.Detail); sandbox.State.Live() {
			return nil
		}
		return end(ctx, tx, sandbox)
	})
}

// occupy gives the sandbox that load returns a new execution, in the transaction in which its worker is seen to have room.
func (d *driver) occupy(ctx context.Context, compiled *terms.Compiled, load func(store.Tx) (store.Sandbox, error)) error {
	operation := d.sandbox.Operation
	snapshot, manifest, err := d.origin(ctx)
	if err != nil {
		return err
	}
	need, err := needOf(d.sandbox, operation.Worker)
	if need.Avoid = operation.Avoid; err != nil {
		return err
	}
	if !operation.FromFiles {
		need.Memory = manifest
	}
	keys := d.Router.Keyring.Keys()
	trusts := keys.GatewayID
	if need.Memory != nil {
		trusts = snapshot.Settings.Trusts
	}
	if _, kept := keys.GatewayRoot(trusts); !kept {
		return errRootWithdrawn
	}
	for {
		name, err := d.Provisioner.Acquire(ctx, need)
		if err != nil {
			return err
		}
		var (
			sandbox    store.Sandbox
			activation *pb.Activation
		)
		err = d.Store.Write(ctx, func(tx store.Tx) error {
			worker, err := fleet.Occupy(ctx, tx, name, need)
			if err == nil {
				sandbox, err = load(tx)
			}
			if sandbox.Settings.Trusts = trusts; err == nil {
				activation, err = d.beginExecution(ctx, tx, &sandbox, worker, compiled)
			}
			if err == nil && need.Memory != nil && snapshot.Run != sandbox.Run && !broker.SameView(snapshot.Standing, sandbox.Standing) {
				return fault.New(fault.SnapshotIncompatible, "the snapshot's processes have other files or root than this run's standing gives; start from its files instead, with from_files")
			}
			return err
		})
		if err != nil {
			d.Provisioner.Release(ctx, name, need)
		}
		if errors.Is(err, fleet.ErrTaken) {
			continue
		}
		if err == nil {
			d.sandbox = sandbox
			d.start, err = d.startRequest(activation, compiled, manifest)
		}
		return err
	}
}

// needOf names the worker that a sandbox must have, or else the one that is asked for.
func needOf(sandbox store.Sandbox, asked string) (fleet.Need, error) {
	root := sandbox.Settings.Root
	need := fleet.Need{Sandbox: sandbox.ID(), Run: sandbox.Run, Limits: sandbox.Limits, Worker: asked, Substrate: root.Substrate, AnyMachine: root.HasImage()}
	if len(sandbox.Settings.Volumes) == 0 {
		return need, nil
	}
	if need.Worker = fleet.Local; asked != "" && asked != fleet.Local {
		return need, fault.New(fault.Conflict, "the sandbox mounts volumes, which only worker %s has", fleet.Local)
	}
	return need, nil
}

// origin has no manifest if the sandbox starts from its template.
func (d *driver) origin(ctx context.Context) (store.Snapshot, *pb.Manifest, error) {
	if d.sandbox.Snapshot == "" {
		return store.Snapshot{}, nil, nil
	}
	snapshot, err := d.Store.Snapshot(ctx, d.sandbox.Snapshot)
	if errors.Is(err, store.ErrNotFound) {
		return snapshot, nil, fault.Unknown("snapshot")
	} else if err != nil {
		return snapshot, nil, err
	}
	manifest, err := ManifestOf(snapshot)
	if err == nil && d.sandbox.Operation.FromFiles && !HasFiles(manifest) {
		err = fault.New(fault.SnapshotIncompatible, "snapshot %s has its files only in its memory, since they could not be archived", snapshot.ID)
	}
	return snapshot, manifest, err
}

func (l *Lifecycle) beginExecution(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, worker store.Worker, compiled *terms.Compiled) (*pb.Activation, error) {
	sandbox.Route = identity.Route{Sandbox: sandbox.ID(), Generation: sandbox.Route.Generation + 1, Worker: worker.Name, Substrate: worker.Substrate, Attempt: 1, Pod: worker.Pod}
	sandbox.Session, sandbox.JournalOffset, sandbox.Reason = worker.Session, 0, ""
	if enter(sandbox, store.Starting); sandbox.LifetimeLeft > 0 {
		sandbox.ExpiresAt, sandbox.LifetimeLeft = sandbox.ChangedAt.Add(sandbox.LifetimeLeft), 0
	}
	if sandbox.Operation.FromFiles {
		if err := forget(ctx, tx, sandbox, "its sandbox started again from its files"); err != nil {
			return nil, err
		}
	}
	activation, regranted, err := l.Broker.Equip(ctx, tx, sandbox, compiled)
	if err != nil {
		return nil, err
	}
	started := ledger.Entry{
		Kind: ledger.ExecutionStarted, Sandbox: sandbox.ID(), Execution: &sandbox.Route, By: sandbox.Operation.By,
		Egress: sandbox.Settings.Egress, Snapshot: sandbox.Snapshot, Capabilities: sandbox.Standing, ExpiresAt: sandbox.ExpiresAt,
	}
	if sandbox.Snapshot != "" {
		started.Reason = startReasons[sandbox.Operation.Goal]
	}
	return activation, cmp.Or(tx.UpdateSandbox(ctx, *sandbox), tx.Append(ctx, sandbox.Run, slices.Insert(regranted, 0, started)...))
}
