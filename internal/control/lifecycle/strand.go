package lifecycle

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// skippedGenerations is more than a sandbox can have had since a backup, so that none is used twice.
const skippedGenerations = 1_000_000

// Strand is for a live sandbox of a restored backup. Its steps are revoked, and it waits at its latest snapshot for a caller, or is lost.
func Strand(ctx context.Context, tx store.Tx, sandbox store.Sandbox, by, reason string) error {
	steps, err := tx.LiveSteps(ctx, sandbox.Run, sandbox.ID())
	for _, step := range steps {
		err = cmp.Or(err, broker.MarkRevoked(ctx, tx, step, by))
	}
	ended := ledger.Entry{Kind: ledger.ExecutionEnded, Sandbox: sandbox.ID(), Execution: new(sandbox.Route), By: by}
	ended.Code, ended.Reason = string(store.Lost), reason
	wasResident := sandbox.State.Resident()
	sandbox.Turn, sandbox.Beat, sandbox.Saving = sandbox.Turn+1, 0, ""
	switch {
	case sandbox.State == store.Stopping:
		stopped(&sandbox)
		err = cmp.Or(err, end(ctx, tx, &sandbox))
	case sandbox.Snapshot == "":
		sandbox.State, sandbox.Reason = store.Lost, reason
		err = cmp.Or(err, end(ctx, tx, &sandbox))
	default:
		park(&sandbox, reason)
		if err = cmp.Or(err, forget(ctx, tx, &sandbox, reason)); wasResident {
			err = cmp.Or(err, tx.Append(ctx, sandbox.Run, ended))
		}
		sandbox.Route.Generation += skippedGenerations
	}
	return cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
}
