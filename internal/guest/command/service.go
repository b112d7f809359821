//go:build linux

package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	maxRunning = 256
	// maxFinished is how many ended commands can still be attached to.
	maxFinished = 32
	// maxRemembered is how many commands are known by their IDs, so that none is started twice.
	maxRemembered = 4096
	// maxListedArgv keeps a listing within one message.
	maxListedArgv = 2048
)

// Service is the guest's pb.CommandServiceHandler.
type Service struct {
	scopes *scope.Set
	env    map[string]string
	meter  meter

	mu sync.Mutex
	// commands are in the order of their start.
	commands []*command
	starts   []*start
}

// start is the one attempt to start a command.
type start struct {
	id   string
	done chan struct{}
	err  error
}

// claim returns a command's start, and whether that is up to the caller.
func (s *Service) claim(id string) (_ *start, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.starts, func(known *start) bool { return known.id == id }); at >= 0 {
		return s.starts[at], false
	}
	claimed := &start{id: id, done: make(chan struct{})}
	s.starts = append(s.starts[max(len(s.starts)-maxRemembered, 0):], claimed)
	return claimed, true
}

// NewService runs commands with env as the base of their environment.
func NewService(scopes *scope.Set, env map[string]string) *Service {
	return &Service{scopes: scopes, env: env, meter: meter{at: time.Now()}}
}

// Run starts a command unless it has before, and follows it unless it is in the background.
func (s *Service) Run(ctx context.Context, request *pb.RunRequest, stream *connect.ServerStream[pb.CommandEvent]) error {
	claimed, first := s.claim(request.GetCommand())
	var c *command
	if first {
		var detach func()
		if c, detach, claimed.err = s.start(ctx, request); detach != nil {
			defer detach()
		}
		close(claimed.done)
	}
	if <-claimed.done; claimed.err != nil {
		return claimed.err
	}
	if !first {
		var err error
		if c, err = s.find(claimed.id); err != nil {
			return connect.NewError(connect.CodeDataLoss, errors.New("the command has ended, and its result is no longer kept"))
		}
	}
	if request.GetBackground() {
		return stream.Send(startedEvent(c))
	}
	return c.serve(ctx, request.GetFollower(), 0, stream)
}

// start attaches a foreground command's follower first, so that none of its output is dropped.
func (s *Service) start(ctx context.Context, request *pb.RunRequest) (c *command, detach func(), err error) {
	if len(request.GetArgv()) == 0 {
		return nil, nil, connect.NewError(connect.CodeInvalidArgument, errors.New("argv is empty"))
	}
	within, err := s.scopes.OfCall(ctx)
	if err != nil {
		return nil, nil, scope.Refusal(err)
	}
	if running := s.forgetOldest(); running >= maxRunning {
		return nil, nil, connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("%d commands are running, which is the limit", maxRunning))
	}
	if c = newCommand(within, request); !request.GetBackground() {
		if !request.GetDetachable() {
			c.output.deserted = func() { _ = c.signal(unix.SIGKILL) } // if this fails, the step's end still kills it
		}
		detach = c.output.attach(request.GetFollower(), 0)
	}
	if err := c.start(request, s.env); err != nil {
		return c, detach, scope.Refusal(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands = append(s.commands, c)
	return c, detach, nil
}

func (c *command) serve(ctx context.Context, follower string, offset int64, stream *connect.ServerStream[pb.CommandEvent]) error {
	defer c.output.attach(follower, offset)()
	if err := stream.Send(startedEvent(c)); err != nil {
		return err
	}
	return c.output.follow(ctx, offset, stream.Send)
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
		} else if finished++; finished > maxFinished && !c.output.awaited() {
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
	return c.serve(ctx, request.GetFollower(), request.GetOffset(), stream)
}

// Acknowledge notes how far a follower has got.
func (s *Service) Acknowledge(_ context.Context, request *pb.Acknowledgement) (*pb.AcknowledgeResponse, error) {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return nil, err
	}
	c.output.acknowledge(request.GetFollower(), request.GetOffset(), request.GetLeave())
	if request.GetKill() && c.output.result() == nil {
		err = c.signal(unix.SIGKILL)
	}
	return &pb.AcknowledgeResponse{}, err
}

// Input returns when the command's input has taken the data.
func (s *Service) Input(ctx context.Context, request *pb.InputRequest) (*pb.InputResponse, error) {
	c, err := s.find(request.GetCommand())
	if err != nil {
		return nil, err
	}
	if err := c.input(ctx, request); err != nil {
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
