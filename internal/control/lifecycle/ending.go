package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// MaxPause is how long a paused sandbox is kept.
	MaxPause = 30 * 24 * time.Hour
	// maxRecoveries is how often a sandbox goes back to one snapshot.
	maxRecoveries = 3
)

// RecordEnding records the end of a sandbox's execution, and decides what becomes of the sandbox, which the caller then stores.
func RecordEnding(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, ending *pb.Ending) error {
	if err := fleet.Vacate(ctx, tx, *sandbox); err != nil {
		return err
	}
	// A start that crossed its worker's restart is no fault of the sandbox's.
	if sandbox.State == store.Starting || sandbox.State == store.Aborting {
		if worker, err := tx.Worker(ctx, sandbox.Route.Worker); err == nil && worker.Session != sandbox.Session {
			tryElsewhere(&sandbox.Operation)
		}
	}
	if ending.GetGap() {
		if err := tx.Append(ctx, sandbox.Run, Gap(*sandbox, ending.GetReason())); err != nil {
			return err
		}
	}
	ended := ledger.Entry{Kind: ledger.ExecutionEnded, Sandbox: sandbox.ID(), Execution: new(sandbox.Route)}
	ended.Code, ended.Reason = ledger.CodePaused, ending.GetReason()
	if sandbox.State == store.Retiring {
		ended.By, ended.Reason, ended.Snapshot = sandbox.Operation.By, "", sandbox.Snapshot
	}
	if sandbox.Saving != "" {
		if err := abandon(ctx, tx, sandbox); err != nil {
			return err
		}
	}
	var err error
	switch whole := decideFate(sandbox, ending); {
	case !sandbox.State.Live():
		ended.Code, ended.Reason = string(sandbox.State), sandbox.Reason
		err = letGo(ctx, tx, sandbox)
	case !whole:
		ended.Code = string(store.Lost)
		err = forget(ctx, tx, sandbox, "its sandbox went back to a snapshot")
	}
	return cmp.Or(err, tx.Append(ctx, sandbox.Run, ended))
}

// decideFate reports whether the sandbox's snapshot has all that it has done.
func decideFate(sandbox *store.Sandbox, ending *pb.Ending) (whole bool) {
	// A host keeps the lifetime by its own clock.
	left := time.Until(sandbox.ExpiresAt)
	expired := left <= 0 || (ending.GetReason() == layout.EndOfLifetime && left <= grant.Skew)
	switch {
	case sandbox.State == store.Stopping:
		stopped(sandbox)
	case expired:
		sandbox.State, sandbox.Reason = store.Expired, layout.EndOfLifetime
	case sandbox.State == store.Retiring && sandbox.Operation.Goal == store.ToMove:
		enter(sandbox, store.Placing)
		return true
	case sandbox.State == store.Retiring:
		sandbox.Settings.FilesOnly = sandbox.Operation.FilesOnly
		park(sandbox, "")
		return true
	case ending.GetDamaged():
		afterFailedStart(sandbox, fault.SnapshotDamaged, ending.GetReason())
		return ending.GetInert()
	case sandbox.State == store.Starting, sandbox.State == store.Aborting:
		afterFailedStart(sandbox, fault.Unavailable, "the sandbox did not start: "+router.Clip(cmp.Or(sandbox.Reason, ending.GetReason())))
		return ending.GetInert()
	case sandbox.Snapshot != "" && sandbox.Recoveries < maxRecoveries:
		sandbox.Operation = store.Operation{ID: ids.New("op"), Goal: store.ToRecover, Fallback: true, FromFiles: sandbox.Operation.FromFiles}
		sandbox.Turn, sandbox.Beat, sandbox.Recoveries = sandbox.Turn+1, 0, sandbox.Recoveries+1
		enter(sandbox, store.Placing)
	default:
		sandbox.State, sandbox.Reason = store.Lost, ending.GetReason()
	}
	return false
}

// afterFailedStart tries once more elsewhere, if the operation may. Otherwise what has run before stays paused.
func afterFailedStart(sandbox *store.Sandbox, code fault.Code, detail string) {
	operation := &sandbox.Operation
	if !operation.Fallback || operation.Worker != "" {
		fail(operation, code, "%s", detail)
	}
	switch {
	case operation.Fallback:
		operation.Fallback, operation.Worker, operation.Avoid = false, "", cmp.Or(operation.Worker, sandbox.Route.Worker)
		enter(sandbox, store.Placing)
	case operation.Goal == store.ToCreate, operation.Goal == store.ToFork:
		sandbox.State, sandbox.Reason = store.Deleted, "it did not start"
	default:
		park(sandbox, detail)
	}
}

func park(sandbox *store.Sandbox, reason string) {
	if enter(sandbox, store.Paused); sandbox.LifetimeLeft == 0 {
		sandbox.LifetimeLeft, sandbox.ExpiresAt = max(time.Until(sandbox.ExpiresAt), time.Second), sandbox.ChangedAt.Add(MaxPause)
	}
	sandbox.Reason = reason
}

func stopped(sandbox *store.Sandbox) {
	switch sandbox.Reason {
	case store.RunRevoked:
		sandbox.State = store.Revoked
	case layout.EndOfLifetime:
		sandbox.State = store.Expired
	default:
		sandbox.State, sandbox.Reason = store.Deleted, "it was deleted"
	}
}

// end records the end of a sandbox that has no execution.
func end(ctx context.Context, tx store.Tx, sandbox *store.Sandbox) error {
	ended := ledger.Entry{Kind: ledger.ExecutionEnded, Sandbox: sandbox.ID(), Execution: &sandbox.Route}
	ended.Code, ended.Reason = string(sandbox.State), sandbox.Reason
	return cmp.Or(letGo(ctx, tx, sandbox), tx.Append(ctx, sandbox.Run, ended))
}

func letGo(ctx context.Context, tx store.Tx, sandbox *store.Sandbox) error {
	sandbox.Snapshot = ""
	return endSteps(ctx, tx, *sandbox, "its sandbox ended")
}

// forget ends the steps too, since a snapshot would bring back allowance that they have used since.
func forget(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, reason string) error {
	sandbox.Timeline++
	return endSteps(ctx, tx, *sandbox, reason)
}

func endSteps(ctx context.Context, tx store.Tx, sandbox store.Sandbox, reason string) error {
	steps, err := tx.LiveSteps(ctx, sandbox.Run, sandbox.ID())
	for i := 0; i < len(steps) && err == nil; i++ {
		err = tx.EndStep(ctx, &steps[i], time.Now(), "", reason)
	}
	return err
}

// Gap says that uses and denials of an execution may be missing from the ledger.
func Gap(sandbox store.Sandbox, reason string) ledger.Entry {
	return ledger.Entry{Kind: ledger.Gap, Sandbox: sandbox.ID(), Execution: &sandbox.Route, Action: ledger.Action{Reason: reason}}
}

// tryElsewhere gives one more start to an operation that any worker will do for.
func tryElsewhere(operation *store.Operation) {
	operation.Fallback = operation.Fallback || (operation.Worker == "" && operation.Avoid == "")
}
