package control_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// holder is a step of a sandbox, or its standing.
type holder struct{ sandbox, step string }

// fakeWorker remembers what its hosts would enforce. It loses some calls, and the answers to others.
type fakeWorker struct {
	pb.UnimplementedWorkerServiceHandler
	server http.Server
	dialed chan net.Conn
	closed chan struct{}

	mu     sync.Mutex
	keys   signing.KeySet
	random *rand.Rand
	lossy  bool
	held   map[holder]grant.Terms
	ended  map[holder]bool
}

func newFakeWorker(random *rand.Rand) *fakeWorker {
	w := &fakeWorker{dialed: make(chan net.Conn), closed: make(chan struct{}), random: random, held: map[holder]grant.Terms{}, ended: map[holder]bool{}}
	mux := http.NewServeMux()
	_, lifecycle := pb.NewWorkerServiceHandler(w)
	_, steps := pb.NewStepServiceHandler(fakeSteps{w})
	guard.Protect(mux, w, guard.WorkerService, lifecycle)
	guard.Protect(mux, w, guard.StepService, steps)
	w.server.Handler = mux
	go func() { _ = w.server.Serve(w) }()
	return w
}

func (w *fakeWorker) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	w.dialed <- far
	return near, nil
}

func (w *fakeWorker) Accept() (net.Conn, error) {
	select {
	case conn := <-w.dialed:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

func (w *fakeWorker) Close() error                           { close(w.closed); return nil }
func (w *fakeWorker) Addr() net.Addr                         { return &net.UnixAddr{} }
func (w *fakeWorker) Keys() signing.KeySet                   { return w.keys }
func (w *fakeWorker) Admit(*http.Request, grant.Grant) error { return nil }

func (w *fakeWorker) apply(change func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	fate := w.random.IntN(10)
	if w.lossy && fate == 0 {
		return errors.New("the call was lost")
	}
	if err := change(); err != nil || !w.lossy || fate != 1 {
		return err
	}
	return errors.New("the answer was lost")
}

func (w *fakeWorker) hold(holding *pb.Holding) error {
	held, err := grant.Verify(w.keys, holding.GetGrant(), grant.Holding, time.Now())
	if err != nil {
		return err
	}
	at := holder{held.Route.Sandbox, held.Step}
	old, known := w.held[at]
	if w.ended[at] || w.ended[holder{sandbox: at.sandbox}] || (known && !time.Now().Before(old.Deadline)) {
		return connect.NewError(connect.CodeFailedPrecondition, errors.New("the step is not open"))
	}
	if !known || held.Terms.Revision > old.Revision {
		w.held[at] = *held.Terms
	}
	return nil
}

func (w *fakeWorker) end(ctx context.Context) error {
	return w.apply(func() error {
		call := guard.Grant(ctx)
		w.ended[holder{call.Route.Sandbox, call.Step}] = true
		return nil
	})
}

// holding returns what is in force now.
func (w *fakeWorker) holding() map[holder]grant.Terms {
	w.mu.Lock()
	defer w.mu.Unlock()
	inForce := maps.Clone(w.held)
	maps.DeleteFunc(inForce, func(at holder, terms grant.Terms) bool {
		return w.ended[at] || w.ended[holder{sandbox: at.sandbox}] || !time.Now().Before(terms.Deadline)
	})
	return inForce
}

func (w *fakeWorker) Start(_ context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	return &pb.StartResponse{}, w.apply(func() error { return w.hold(request.GetActivation().GetStanding()) })
}

func (w *fakeWorker) Stop(ctx context.Context, _ *pb.StopRequest) (*pb.StopResponse, error) {
	return &pb.StopResponse{}, w.end(ctx)
}

func (w *fakeWorker) Flush(context.Context, *pb.FlushRequest) (*pb.FlushResponse, error) {
	return &pb.FlushResponse{}, nil
}

type fakeSteps struct{ w *fakeWorker }

func (s fakeSteps) Open(_ context.Context, holding *pb.Holding) (*pb.OpenResponse, error) {
	return &pb.OpenResponse{}, s.w.apply(func() error { return s.w.hold(holding) })
}

func (s fakeSteps) Close(ctx context.Context, _ *pb.CloseRequest) (*pb.CloseResponse, error) {
	return &pb.CloseResponse{}, s.w.end(ctx)
}
