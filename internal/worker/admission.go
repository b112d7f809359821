//go:build linux

package worker

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// sandboxID is checked because it names a directory.
var sandboxID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// aheadOfAttempt are the calls that may name an attempt that has yet to be activated: those that activate it, and those that give nothing.
var aheadOfAttempt = []string{
	pb.WorkerServiceStartProcedure, pb.WorkerServiceActivateProcedure,
	pb.WorkerServiceStopProcedure, pb.WorkerServiceFlushProcedure, pb.StepServiceCloseProcedure,
}

// Handler serves the worker's own calls, and relays the rest to hosts.
func (w *Worker) Handler() http.Handler {
	mux := http.NewServeMux()
	_, own := pb.NewWorkerServiceHandler(service{w}, guard.Uncompressed)
	guard.Protect(mux, w, guard.WorkerService, own)
	for _, relayed := range []string{guard.StepService, guard.CommandService, guard.FileService} {
		guard.Protect(mux, w, relayed, w.toHost(forward))
	}
	guard.Protect(mux, w, guard.PortService, w.toHost(tunnel))
	guard.Protect(mux, w, guard.DriverService, w.toHost(tunnel))
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		// A worker that has just started could only deny, and a denial is final.
		if await(r.Context(), w.hasKeys) != nil {
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(response, r)
	})
}

// Keys implements guard.Receiver.
func (w *Worker) Keys() signing.KeySet { return w.keys.Load().public }

// Admit implements guard.Receiver, from local state alone.
func (w *Worker) Admit(r *http.Request, granted grant.Grant) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	route, call := granted.Route, r.URL.Path
	e, retired := w.executions[route.Sandbox], w.retired.generations[route.Sandbox]
	start, stop := call == pb.WorkerServiceStartProcedure, call == pb.WorkerServiceStopProcedure
	placedHere := route.Worker == w.config.Name && route.Substrate == w.config.Substrate && route.Pod == w.config.Pod && sandboxID.MatchString(route.Sandbox)
	switch {
	case e != nil && slices.Contains(aheadOfAttempt, call) && route.Continues(e.route()):
		return nil
	case e != nil && (e.stopReason.Load() == nil || route.Generation <= e.route().Generation):
		return e.route().Admit(route)
	case placedHere && (stop || (start && route.Generation > retired)):
		// An execution that is not here can be started, or stopped before it starts.
		return nil
	case e != nil || retired > 0:
		return identity.ErrRefreshRoute
	}
	return identity.ErrDeny
}

// granted returns the execution that a call was admitted for, or nil if it has gone.
func (w *Worker) granted(ctx context.Context) *execution {
	route := guard.Grant(ctx).Route
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.executions[route.Sandbox]; e != nil && e.route().Epoch() == route.Epoch() {
		return e
	}
	return nil
}

// toHost turns a call away, rather than lose it, where its execution is about to end.
func (w *Worker) toHost(pass func(http.ResponseWriter, *http.Request, *execution, http.Header)) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		closing := r.URL.Path == pb.StepServiceCloseProcedure
		if !closing && w.awaitSession(r.Context()) != nil {
			panic(http.ErrAbortHandler)
		}
		e := w.granted(r.Context())
		if e == nil || !e.serving() || (e.held.Load() && !closing) {
			guard.Refuse(response, identity.ErrRefreshRoute)
			return
		}
		defer e.activity.begin()()
		if err := e.shareKeys(r.Context(), w.keys.Load().set); err != nil {
			relay.Reject(response, r, err)
			return
		}
		pass(response, r, e, http.Header{guard.GrantHeader: {r.Header.Get(guard.GrantHeader)}})
	})
}

func forward(w http.ResponseWriter, r *http.Request, e *execution, header http.Header) {
	header[layout.TraceHeader] = r.Header[layout.TraceHeader]
	relay.Forward(w, r, relay.Hop{Transport: e.transport, Header: header, Trusted: true})
}

func tunnel(w http.ResponseWriter, r *http.Request, e *execution, header http.Header) {
	host, err := relay.OpenTunnel(r.Context(), guard.Caller{Transport: e.transport}, hostURL+r.URL.Path, header)
	if failure, ok := errors.AsType[*connect.Error](err); ok && failure.Code() != connect.CodeUnavailable {
		relay.Fail(w, r, failure.Code(), failure.Unwrap())
		return
	} else if err != nil {
		relay.Reject(w, r, err)
		return
	}
	defer host.Close()
	if control, err := relay.AcceptTunnel(w); err == nil {
		relay.Splice(r.Context(), control, host)
	}
}
