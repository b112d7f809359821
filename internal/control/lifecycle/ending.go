package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// RecordMissing ends a sandbox whose worker does not have its execution, unless it has ended already.
func (l Lifecycle) RecordMissing(ctx context.Context, sandbox store.Sandbox) error {
	return l.Store.Write(ctx, func(tx store.Tx) error {
		current, err := tx.Sandbox(ctx, sandbox.ID())
		if err != nil || !current.State.Live() {
			return err
		}
		// Before a sandbox runs, nothing can have been journalled.
		return RecordEnding(ctx, tx, current, &pb.Ending{Reason: "its worker has no trace of it", Gap: current.State != store.Starting})
	})
}

// RecordEnding ends a live sandbox, which was read in this transaction, with its open steps.
func RecordEnding(ctx context.Context, tx store.Tx, sandbox store.Sandbox, ending *pb.Ending) error {
	now := time.Now()
	switch {
	case sandbox.Reason == store.RunRevoked:
		sandbox.State = store.Revoked
	case sandbox.State == store.Stopping:
		sandbox.State, sandbox.Reason = store.Deleted, "it was deleted"
	case sandbox.State == store.Starting:
		sandbox.State, sandbox.Reason = store.Deleted, "it did not start"
	case !now.Before(sandbox.ExpiresAt):
		sandbox.State, sandbox.Reason = store.Expired, "its lifetime ended"
	default:
		sandbox.State, sandbox.Reason = store.Lost, ending.GetReason()
	}
	if ending.GetGap() {
		if err := tx.Append(ctx, sandbox.Run, Gap(sandbox, ending.GetReason())); err != nil {
			return err
		}
	}
	steps, err := tx.LiveSteps(ctx, sandbox.Run, sandbox.ID())
	for i := 0; i < len(steps) && err == nil; i++ {
		err = tx.EndStep(ctx, &steps[i], now, "", "its sandbox ended")
	}
	if err != nil {
		return err
	}
	ended := ledger.Entry{Kind: ledger.ExecutionEnded, Sandbox: sandbox.ID(), Execution: &sandbox.Route}
	ended.Code, ended.Reason = string(sandbox.State), sandbox.Reason
	return cmp.Or(tx.UpdateSandbox(ctx, sandbox), tx.Append(ctx, sandbox.Run, ended))
}

// Gap says that uses and denials of an execution may be missing from the ledger.
func Gap(sandbox store.Sandbox, reason string) ledger.Entry {
	return ledger.Entry{Kind: ledger.Gap, Sandbox: sandbox.ID(), Execution: &sandbox.Route, Action: ledger.Action{Reason: reason}}
}
