// Package intake answers workers. A worker is known by its certificate, and speaks for its own executions alone.
package intake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	syncInterval = 30 * time.Second
	maxRequest   = 4 << 20
)

// Intake is the pb.ControlServiceHandler.
type Intake struct {
	Store     *store.Store
	Keyring   *keyring.Keyring
	Fleet     *fleet.Fleet
	Lifecycle lifecycle.Lifecycle
	Broker    *broker.Broker
}

type workerKey struct{}

// Handler must be served with mtls.Identity.ControlServer.
func (i Intake) Handler() http.Handler {
	_, service := pb.NewControlServiceHandler(i, guard.Uncompressed, connect.WithReadMaxBytes(maxRequest))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		worker := mtls.CallingWorker(r)
		if worker == "" {
			http.Error(w, "only a worker may call", http.StatusForbidden)
			return
		}
		service.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), workerKey{}, worker)))
	})
}

func caller(ctx context.Context) string {
	worker, _ := ctx.Value(workerKey{}).(string)
	return worker
}

// Register reconciles what a worker has with what it should have.
func (i Intake) Register(ctx context.Context, request *pb.RegisterRequest) (*pb.RegisterResponse, error) {
	expected, err := i.Store.LiveSandboxes(ctx, caller(ctx))
	if err != nil {
		return nil, err
	}
	unwanted := slices.Clone(request.GetExecutions())
	for _, sandbox := range expected {
		at := slices.IndexFunc(unwanted, func(e *pb.Execution) bool { return names(e, sandbox) })
		switch {
		case at < 0:
			if err := i.Lifecycle.RecordMissing(ctx, sandbox); err != nil {
				return nil, err
			}
		case sandbox.State == store.Running:
			unwanted = slices.Delete(unwanted, at, at+1)
		}
	}
	i.Fleet.Register(fleet.Worker{Name: caller(ctx), Address: request.GetAddress(), Substrate: request.GetSubstrate(), Unenforced: request.GetUnenforced()})
	return &pb.RegisterResponse{Keys: i.Keyring.Keys().GrantKeys, Unwanted: unwanted}, nil
}

func names(execution *pb.Execution, sandbox store.Sandbox) bool {
	return execution.GetSandbox() == sandbox.ID() && execution.GetGeneration() == sandbox.Route.Generation
}

// Sync hands a worker each new key set.
func (i Intake) Sync(ctx context.Context, request *pb.SyncRequest) (*pb.SyncResponse, error) {
	i.Fleet.AcknowledgeKeys(caller(ctx), request.GetKeysVersion())
	if keys := i.Keyring.Keys(); keys.GrantKeys.GetVersion() == request.GetKeysVersion() {
		select {
		case <-keys.Replaced:
		case <-time.After(syncInterval):
		case <-ctx.Done():
		}
	}
	return &pb.SyncResponse{Keys: i.Keyring.Keys().GrantKeys}, nil
}

// Report moves the journal's offset in the transaction that appends its lines, so each is recorded exactly once.
func (i Intake) Report(ctx context.Context, request *pb.ReportRequest) (*pb.ReportResponse, error) {
	// A journal that belongs to no live execution is let go.
	answer := &pb.ReportResponse{Offset: request.GetOffset() + int64(len(request.GetLines()))}
	return answer, i.Store.Write(ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(ctx, request.GetExecution().GetSandbox())
		switch {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case !names(request.GetExecution(), sandbox) || sandbox.Route.Worker != caller(ctx) || !sandbox.State.Live():
			return nil
		case sandbox.JournalOffset != request.GetOffset():
			answer.Offset = sandbox.JournalOffset
			return nil
		}
		sandbox.JournalOffset = answer.GetOffset()
		seen := entries(sandbox, request.GetLines())
		if err := cmp.Or(tx.Append(ctx, sandbox.Run, seen...), i.Broker.CountUnlimited(ctx, tx, sandbox.Run, seen)); err != nil {
			return err
		}
		if request.GetEnding() != nil {
			return lifecycle.RecordEnding(ctx, tx, sandbox, request.GetEnding())
		}
		return tx.UpdateSandbox(ctx, sandbox)
	})
}

func entries(sandbox store.Sandbox, lines []byte) []ledger.Entry {
	var all []ledger.Entry
	for line := range bytes.Lines(lines) {
		var seen ledger.Observation
		err := json.Unmarshal(line, &seen)
		if entry, allowed := seen.Entry(sandbox.ID()); err == nil && allowed {
			all = append(all, entry)
		} else if len(all) == 0 || all[len(all)-1].Kind != ledger.Gap {
			all = append(all, lifecycle.Gap(sandbox, "a part of its journal is damaged"))
		}
	}
	return all
}
