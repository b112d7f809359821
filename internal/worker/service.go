//go:build linux

package worker

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

const (
	startTimeout   = time.Minute
	lastWordsGrace = 200 * time.Millisecond
)

// sandboxID is checked because it names a directory.
var sandboxID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

var errEnded = errors.New("the execution has ended")

// Handler serves the worker's own calls, and relays the rest to hosts.
func (w *Worker) Handler() http.Handler {
	mux := http.NewServeMux()
	_, own := pb.NewWorkerServiceHandler(service{w}, guard.Uncompressed)
	guard.Protect(mux, w, guard.WorkerService, own)
	for _, relayed := range []string{guard.StepService, guard.CommandService, guard.FileService} {
		guard.Protect(mux, w, relayed, http.HandlerFunc(w.relayToHost))
	}
	return mux
}

// Keys implements guard.Receiver.
func (w *Worker) Keys() signing.KeySet { return w.keys.Load().public }

// Admit implements guard.Receiver, from local state alone.
func (w *Worker) Admit(r *http.Request, granted grant.Grant) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	route := granted.Route
	if e := w.executions[route.Sandbox]; e != nil {
		return e.record.Route.Admit(route)
	}
	if retired, known := w.retired[route.Sandbox]; known && route.Generation <= retired.Generation {
		return retired.Admit(route)
	}
	// An execution that is not here can be started, or stopped before it starts.
	startOrStop := r.URL.Path == pb.WorkerServiceStartProcedure || r.URL.Path == pb.WorkerServiceStopProcedure
	if startOrStop && route.Worker == w.config.Name && route.Substrate == Substrate && sandboxID.MatchString(route.Sandbox) {
		return nil
	}
	return identity.ErrDeny
}

// granted returns the execution that a call was admitted for, or nil if it has gone.
func (w *Worker) granted(ctx context.Context) *execution {
	route := guard.Grant(ctx).Route
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.executions[route.Sandbox]; e != nil && e.record.Route == route {
		return e
	}
	return nil
}

func (w *Worker) relayToHost(response http.ResponseWriter, r *http.Request) {
	e := w.granted(r.Context())
	if e == nil || !e.running() {
		relay.Fail(response, r, connect.CodeUnavailable, errEnded)
		return
	}
	if err := e.shareKeys(r.Context(), w.keys.Load().set); err != nil {
		relay.Reject(response, r, err)
		return
	}
	header := http.Header{guard.GrantHeader: {r.Header.Get(guard.GrantHeader)}}
	relay.Forward(response, r, relay.Hop{Transport: e.transport, Header: header, Trusted: true})
}

// service is the pb.WorkerServiceHandler.
type service struct{ *Worker }

func (s service) Start(ctx context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	e, err := s.claim(guard.Grant(ctx).Route)
	if err != nil {
		return nil, connect.NewError(connect.CodeAlreadyExists, err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err = s.launch(ctx, e, request); err != nil {
		// A host that is failing gets a moment to say why.
		select {
		case <-e.process.exited:
		case <-time.After(lastWordsGrace):
		}
		e.stop("it did not start")
		<-e.process.exited
		err = connect.NewError(connect.CodeUnavailable, errors.New(strings.TrimSpace(err.Error()+"\n"+lastWords(e.dir, 6))))
	}
	close(e.started)
	s.routines.Go(func() { s.tend(s.life, e) })
	return &pb.StartResponse{}, err
}

func (w *Worker) claim(route identity.Route) (*execution, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.executions[route.Sandbox] != nil || w.retired[route.Sandbox].Generation >= route.Generation {
		return nil, errors.New("the execution has been started or stopped before")
	}
	e := w.newExecution(record{Version: recordVersion, Route: route, BootID: w.bootID})
	w.executions[route.Sandbox] = e
	return e, nil
}

func (s service) Stop(ctx context.Context, _ *pb.StopRequest) (*pb.StopResponse, error) {
	route := guard.Grant(ctx).Route
	s.mu.Lock()
	e := s.executions[route.Sandbox]
	if e == nil {
		s.rememberLocked(route)
	}
	s.mu.Unlock()
	if e == nil || e.record.Route != route {
		return &pb.StopResponse{}, nil
	}
	if err := await(ctx, e.started); err != nil {
		return nil, err
	}
	e.stop("it was stopped")
	return &pb.StopResponse{}, await(ctx, e.finished)
}

func (s service) Flush(ctx context.Context, _ *pb.FlushRequest) (*pb.FlushResponse, error) {
	e := s.granted(ctx)
	switch {
	case e == nil || !isClosed(e.started):
		return &pb.FlushResponse{}, nil
	case e.running():
		return &pb.FlushResponse{}, e.journal.flush(ctx, nil)
	}
	return &pb.FlushResponse{}, await(ctx, e.finished)
}
