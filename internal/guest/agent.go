//go:build linux

// Package guest is PID 1 of a sandbox. It gives each step its own processes and
// view of the files. The host trusts nothing that it says beyond the sandbox's own affairs.
package guest

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/guest/command"
	"github.com/writ-sandbox/writ/internal/guest/files"
	"github.com/writ-sandbox/writ/internal/guest/inside"
	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/guest/tree"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var handlerOptions = connect.WithHandlerOptions(connect.WithReadMaxBytes(layout.MaxMessage), connect.WithCompression("gzip", nil, nil))

// agent is the pb.GuestServiceHandler.
type agent struct {
	mux *http.ServeMux
	// machine is nil until Configure.
	machine atomic.Pointer[machine]
}

type machine struct {
	forest *tree.Forest
	scopes *scope.Set
	desk   *inside.Desk
}

func newAgent() *agent {
	a := &agent{mux: http.NewServeMux()}
	a.mux.Handle(pb.NewGuestServiceHandler(a, handlerOptions))
	return a
}

func (a *agent) Configure(_ context.Context, request *pb.ConfigureRequest) (*pb.ConfigureResponse, error) {
	if a.machine.Load() != nil {
		return &pb.ConfigureResponse{Identity: request.GetIdentity()}, rename(request)
	}
	if err := applySettings(request); err != nil {
		return nil, err
	}
	forest, err := tree.NewForest(request.GetMaxProcesses())
	if err != nil {
		return nil, err
	}
	scopes := scope.NewSet(forest, request.GetMounts(), scope.NewDefaults(request.GetUser(), request.GetWorkdir()))
	desk := inside.NewDesk(forest, scopes)
	a.mux.Handle(pb.NewCommandServiceHandler(command.NewService(scopes, request.GetEnv()), handlerOptions))
	a.mux.Handle(pb.NewFileServiceHandler(files.Service{Scopes: scopes}, handlerOptions))
	a.mux.HandleFunc(layout.ConnectPattern, connectPort)
	a.mux.HandleFunc("POST "+layout.SocketPath, connectSocket)
	a.machine.Store(&machine{forest, scopes, desk})
	if request.GetIdentity() == "" {
		// It waits in a pool, and has the time.
		err = scopes.Rehearse()
	}
	scopes.PrepareSpare()
	return &pb.ConfigureResponse{Identity: request.GetIdentity()}, err
}

func (a *agent) OpenScope(_ context.Context, request *pb.OpenScopeRequest) (*pb.OpenScopeResponse, error) {
	init, err := a.machine.Load().scopes.Open(request)
	return &pb.OpenScopeResponse{InitPid: int32(init)}, scope.Refusal(err)
}

func (a *agent) CloseScope(_ context.Context, request *pb.CloseScopeRequest) (*pb.CloseScopeResponse, error) {
	return &pb.CloseScopeResponse{}, a.machine.Load().scopes.Close(request.GetStep())
}

func (a *agent) FindOwner(_ context.Context, request *pb.FindOwnerRequest) (*pb.FindOwnerResponse, error) {
	source, sourceErr := netip.ParseAddrPort(request.GetSource())
	destination, destinationErr := netip.ParseAddrPort(request.GetDestination())
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return nil, err
	}
	owner, err := a.machine.Load().forest.Owner(source, destination)
	if err != nil {
		return nil, err
	}
	return &pb.FindOwnerResponse{Step: owner.Step, Command: owner.Command}, nil
}

func (a *agent) FindListener(_ context.Context, request *pb.FindListenerRequest) (*pb.FindOwnerResponse, error) {
	owner, err := a.machine.Load().forest.Listener(uint16(request.GetPort()))
	if err != nil {
		return nil, connect.NewError(connect.CodeNotFound, err)
	}
	return &pb.FindOwnerResponse{Step: owner.Step, Command: owner.Command}, nil
}

func (a *agent) Inside(_ context.Context, stream *connect.BidiStream[pb.InsideAnswer, pb.InsideQuestion]) error {
	return a.machine.Load().desk.ServeHost(stream)
}
