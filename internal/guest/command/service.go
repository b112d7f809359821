//go:build linux

package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	maxRunning = 256
	// maxFinished is how many ended commands can still be attached to.
	maxFinished = 32
	// maxListedArgv keeps a listing within one message.
	maxListedArgv = 2048
)

// Service is the guest's pb.CommandServiceHandler.
type Service struct {
	scopes *scope.Set
	env    map[string]string

	mu sync.Mutex
	// commands are in the order of their start.
	commands []*command
}

// NewService runs commands with env as the base of their environment.
func NewService(scopes *scope.Set, env map[string]string) *Service {
	return &Service{scopes: scopes, env: env}
}

// Run starts a command and, unless it is in the background, follows it.
func (s *Service) Run(ctx context.Context, request *pb.RunRequest, stream *connect.ServerStream[pb.CommandEvent]) error {
	if len(request.GetArgv()) == 0 {
		return connect.NewError(connect.CodeInvalidArgument, errors.New("argv is empty"))
	}
	within, err := s.scopes.OfCall(ctx)
	if err != nil {
		return scope.Refusal(err)
	}
	if running := s.forgetOldest(); running >= maxRunning {
		return connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("%d commands are running, which is the limit", maxRunning))
	}
	c := newCommand(within, request)
	attached := c.output.attach(0)
	defer attached.detach()
	if err := c.start(request, s.env); err != nil {
		return scope.Refusal(err)
	}
	s.mu.Lock()
	s.commands = append(s.commands, c)
	s.mu.Unlock()

	err = stream.Send(startedEvent(c))
	if request.GetBackground() {
		return err
	}
	if err == nil {
		err = attached.follow(ctx, stream.Send)
	}
	if err != nil {
		return errors.Join(err, c.signal(unix.SIGKILL))
	}
	return nil
}

func startedEvent(c *command) *pb.CommandEvent {
	info := c.info()
	info.Argv = nil
	return &pb.CommandEvent{Event: &pb.CommandEvent_Started{Started: info}}
}

func (s *Service) forgetOldest() (running int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	finished := 0
	for i, c := range slices.Backward(slices.Clone(s.commands)) {
		if c.output.result() == nil {
			running++
		} else if finished++; finished > maxFinished {
			s.commands = slices.Delete(s.commands, i, i+1)
		}
	}
	return running
}

func (s *Service) find(id string) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.commands, func(c *command) bool { return c.id == id })
	if at < 0 {
		return nil, connect.NewError(connect.CodeNotFound, errors.New("there is no such command"))
	}
	return s.commands[at], nil
}

// Attach follows a command from an offset of its output.
func (s *Service) Attach(ctx context.Context, request *pb.AttachRequest, stream *connect.ServerStream[pb.CommandEvent]) error {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return err
	}
	attached := c.output.attach(request.GetOffset())
	defer attached.detach()
	if err := stream.Send(startedEvent(c)); err != nil {
		return err
	}
	return attached.follow(ctx, stream.Send)
}

// Input returns when the command's input has taken the data.
func (s *Service) Input(ctx context.Context, request *pb.InputRequest) (*pb.InputResponse, error) {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return nil, err
	}
	if err := c.input(ctx, request.GetData(), request.GetClose()); err != nil {
		return nil, connect.NewError(connect.CodeAlreadyExists, err)
	}
	return &pb.InputResponse{}, nil
}

// Signal takes a name such as TERM or SIGTERM.
func (s *Service) Signal(_ context.Context, request *pb.SignalRequest) (*pb.SignalResponse, error) {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return nil, err
	}
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(request.GetSignal()), "SIG"))
	if sig == 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("there is no signal %q", request.GetSignal()))
	}
	return &pb.SignalResponse{}, c.signal(sig)
}

// Resize sets the size of a command's terminal.
func (s *Service) Resize(_ context.Context, request *pb.ResizeRequest) (*pb.ResizeResponse, error) {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return nil, err
	}
	if !c.streams.terminal || c.streams.resize(request.GetTerminal()) != nil {
		return nil, connect.NewError(connect.CodeAlreadyExists, errors.New("the command has no open terminal"))
	}
	return &pb.ResizeResponse{}, nil
}

// ListCommands lists those that run, and the latest that have ended.
func (s *Service) ListCommands(context.Context, *pb.ListCommandsRequest) (*pb.ListCommandsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &pb.ListCommandsResponse{}
	for _, c := range s.commands {
		info := c.info()
		info.Argv = abridged(info.GetArgv())
		list.Commands = append(list.Commands, info)
	}
	return list, nil
}

func abridged(argv []string) []string {
	size := 0
	for i, arg := range argv {
		if size += len(arg) + 1; size > maxListedArgv {
			return append(argv[:i:i], "...")
		}
	}
	return argv
}
