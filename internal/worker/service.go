//go:build linux

package worker

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var errEnded = connect.NewError(connect.CodeUnavailable, errors.New("the execution has ended"))

// service is the pb.WorkerServiceHandler.
type service struct{ *Worker }

func (s service) Start(ctx context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	route := guard.Grant(ctx).Route
	for {
		if err := s.awaitSession(ctx); err != nil {
			return nil, err
		}
		e, isNew, err := s.claim(route, request.GetSession())
		switch {
		case err != nil:
			return nil, connect.NewError(connect.CodeAborted, err)
		case isNew:
			// The launch outlasts its call, whose replica may hand the operation to another.
			s.routines.Go(func() { s.run(e, request) })
			return &pb.StartResponse{}, e.awaitLaunch(ctx)
		case e.route().Generation == route.Generation:
			return s.Activate(ctx, request.GetActivation())
		}
		if err := await(ctx, e.finished); err != nil {
			return nil, err
		}
	}
}

// claim returns the sandbox's execution, which it adds if there is none.
func (w *Worker) claim(route identity.Route, session int64) (e *execution, isNew bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch e = w.executions[route.Sandbox]; {
	case e != nil && e.route().Generation <= route.Generation:
		return e, false, nil
	case e != nil || w.retired.generations[route.Sandbox] >= route.Generation:
		return nil, false, errors.New("the execution has been started or stopped before")
	case session != w.session:
		return nil, false, errors.New("the worker has registered again since the execution was placed")
	}
	e = w.newExecution(record{Version: recordVersion, Route: route, BootID: w.bootID})
	w.executions[route.Sandbox] = e
	return e, true, nil
}

// serving returns the execution that a call was admitted for, once it has been launched.
func (w *Worker) serving(ctx context.Context) (*execution, error) {
	if err := w.awaitSession(ctx); err != nil {
		return nil, err
	}
	e := w.granted(ctx)
	if e == nil {
		return nil, errEnded
	}
	return e, e.awaitLaunch(ctx)
}

func (s service) Activate(ctx context.Context, activation *pb.Activation) (*pb.StartResponse, error) {
	e, err := s.serving(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.lifecycle.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.lifecycle.Release(1)
	route := guard.Grant(ctx).Route
	if !route.Continues(e.route()) {
		return nil, connect.NewError(connect.CodeAborted, errors.New("a later attempt has arrived first"))
	}
	if err := e.activate(context.WithoutCancel(ctx), s.keys.Load().set, activation); err != nil {
		return nil, err
	}
	e.record.Route = route
	e.current.Store(&route)
	e.held.Store(false)
	if err := e.record.write(e.dir); err != nil {
		// A full disk, which may be why a save has failed, must leave the sandbox running.
		s.config.Log.Error("cannot record an execution's attempt; it needs reactivating after a restart", "sandbox", route.Sandbox, "error", err)
	}
	return &pb.StartResponse{}, nil
}

func (s service) Stop(ctx context.Context, _ *pb.StopRequest) (*pb.StopResponse, error) {
	route := guard.Grant(ctx).Route
	s.mu.Lock()
	e := s.executions[route.Sandbox]
	if e == nil || e.route().Epoch() != route.Epoch() {
		s.retired.add(route)
		e = nil
	}
	s.mu.Unlock()
	if e == nil {
		return &pb.StopResponse{}, nil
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
