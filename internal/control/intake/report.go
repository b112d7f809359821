package intake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Report moves the journal's offset in the transaction that appends its lines, so each is recorded exactly once.
func (i Intake) Report(ctx context.Context, request *pb.ReportRequest) (*pb.ReportResponse, error) {
	// A journal that belongs to no present execution is let go.
	answer := &pb.ReportResponse{Offset: request.GetOffset() + int64(len(request.GetLines()))}
	sandbox, unknown := i.Store.Sandbox(ctx, request.GetExecution().GetSandbox())
	if unknown == nil {
		ctx = i.Limiter.QueueReports(ctx, sandbox.Tenant)
	}
	var timed []ledger.Observation
	err := i.Store.Write(ctx, func(tx store.Tx) (err error) {
		sandbox, err = tx.Sandbox(ctx, request.GetExecution().GetSandbox())
		switch {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case !speaksFor(ctx, request.GetExecution(), sandbox):
			return nil
		case sandbox.JournalOffset != request.GetOffset():
			answer.Offset = sandbox.JournalOffset
			return nil
		}
		sandbox.JournalOffset = answer.GetOffset()
		var seen []ledger.Entry
		if seen, timed = entries(sandbox, request.GetLines()); len(seen) > 0 {
			err = cmp.Or(tx.Append(ctx, sandbox.Run, seen...), i.Broker.CountUnlimited(ctx, tx, sandbox.Run, seen))
		}
		if err == nil && request.GetEnding() != nil {
			err = lifecycle.RecordEnding(ctx, tx, &sandbox, request.GetEnding())
		}
		return cmp.Or(err, tx.UpdateSandbox(ctx, sandbox))
	})
	if store.IsDown(err) {
		// The worker passes this on to a tenant who is waiting for the journal.
		i.Log.Error("the database is not working", "error", err)
		return nil, connect.NewError(connect.CodeUnavailable, errDatabase)
	}
	if err == nil {
		i.Telemetry.TraceGateway(sandbox, timed)
	}
	return answer, err
}

func entries(sandbox store.Sandbox, lines []byte) (all []ledger.Entry, timed []ledger.Observation) {
	for line := range bytes.Lines(lines) {
		var seen ledger.Observation
		err := json.Unmarshal(line, &seen)
		if entry, allowed := seen.Entry(sandbox.ID()); err == nil && allowed {
			all = append(all, entry)
		} else if err == nil && seen.Kind == ledger.Timed && seen.Timing != nil {
			timed = append(timed, seen)
		} else if len(all) == 0 || all[len(all)-1].Kind != ledger.Gap {
			all = append(all, lifecycle.Gap(sandbox, "a part of its journal is damaged"))
		}
	}
	return all, timed
}
