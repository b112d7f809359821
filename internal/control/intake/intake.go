// Package intake answers workers. A worker is known by its certificate, and speaks for its own executions alone.
package intake

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/pods"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/telemetry"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

const maxRequest = 4 << 20

var errDatabase = errors.New("the database is not working")

// Intake is the pb.ControlServiceHandler.
type Intake struct {
	Store   *store.Store
	Keyring *keyring.Keyring
	Fleet   *fleet.Fleet
	// Pods is nil except on Kubernetes.
	Pods      *pods.Pods
	Lifecycle *lifecycle.Lifecycle
	Broker    *broker.Broker
	Blobs     blobs.Store
	Limiter   *quota.Limiter
	Telemetry *telemetry.Telemetry
	Log       *slog.Logger
}

// peer is the worker that is calling.
type peer struct {
	name        string
	certificate *x509.Certificate
	draining    bool
}

type peerKey struct{}

func caller(ctx context.Context) peer {
	worker, _ := ctx.Value(peerKey{}).(peer)
	return worker
}

// Handler must be served with mtls.Identity.ControlServer.
func (i Intake) Handler() http.Handler {
	const maxJoin = 16 << 10
	mux := http.NewServeMux()
	path, service := pb.NewControlServiceHandler(i, guard.Uncompressed, connect.WithReadMaxBytes(maxRequest))
	mux.Handle(pb.ControlServiceJoinProcedure, http.MaxBytesHandler(service, maxJoin))
	mux.Handle(path, i.authenticated(service))
	mux.Handle("PUT "+guard.PartPath("{snapshot}", "{part}"), i.authenticated(http.HandlerFunc(i.putPart)))
	mux.Handle("GET "+guard.PartPath("{snapshot}", "{part}"), i.authenticated(http.HandlerFunc(i.getPart)))
	mux.Handle(i.forGates())
	return mux
}

// authenticated also asks whether the name still belongs to the certificate's key, so that removing a worker needs no revocation list.
func (i Intake) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := mtls.CallingWorker(r)
		worker, err := i.Store.Worker(r.Context(), name)
		switch {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			relay.Fail(w, r, connect.CodeUnavailable, errDatabase)
		case err != nil || worker.Dismissed() || !bytes.Equal(worker.PublicKey, r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo):
			relay.Fail(w, r, connect.CodeUnauthenticated, errors.New("this worker has been removed or replaced, and must join again with a new token"))
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), peerKey{}, peer{name, r.TLS.PeerCertificates[0], worker.Draining})))
		}
	})
}

// speaksFor reports whether the execution is the sandbox's present one, and the calling worker's.
func speaksFor(ctx context.Context, execution *pb.Execution, sandbox store.Sandbox) bool {
	return lifecycle.Names(execution, sandbox) && sandbox.State.Resident() && sandbox.Route.Worker == caller(ctx).name
}
