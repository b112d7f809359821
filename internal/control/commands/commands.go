// Package commands runs commands in sandboxes on behalf of callers. What a guest says of them is bounded, and believed no further.
package commands

import (
	"cmp"
	"context"
	"math"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// MaxDenials is how many of a command's denials come with its result. The ledger has them all.
const MaxDenials = 100

// Commands is the commands of every sandbox.
type Commands struct {
	Store  *store.Store
	Broker *broker.Broker
}

// Watcher is told of a command's start, and then of its output. An error from it abandons the command.
type Watcher interface {
	Started(command *pb.CommandInfo) error
	Output(piece *pb.Output) error
}

// Result is a command's end.
type Result struct {
	Exit    *pb.Exit
	Denials []ledger.Action
	// Pending is set if nothing was run, because the command's step waits for approval.
	Pending *store.Step
}

// Run runs a command, and kills it if ctx ends first. For one in the background it returns at the start, with no Exit.
func (c Commands) Run(ctx context.Context, caller access.Caller, sandbox string, request Request, watcher Watcher) (Result, error) {
	if err := request.check(); err != nil {
		return Result{}, err
	}
	closeStep := func() error { return nil }
	if request.StepRequest != nil {
		step, err := c.Broker.Open(ctx, caller, sandbox, *request.StepRequest)
		if err != nil {
			return Result{}, err
		}
		if step.State == store.StepPending {
			return Result{Pending: &step}, nil
		}
		request.StepID = step.ID
		closeStep = func() error {
			_, err := c.Broker.Close(context.WithoutCancel(ctx), caller, step.ID)
			return err
		}
	}
	id := ids.New("cmd")
	var exit *pb.Exit
	target, err := c.Broker.Enter(ctx, caller, sandbox, request.StepID)
	if err == nil {
		exit, err = run(ctx, target, id, request, watcher)
	}
	switch {
	case err != nil:
		_ = closeStep() // otherwise it ends at its deadline
		return Result{}, c.Broker.Diagnose(ctx, target, err)
	case request.Background && request.StepRequest != nil:
		go closeAfter(target, id, closeStep) //nolint:contextcheck // it outlives the call
		fallthrough
	case request.Background:
		return Result{}, nil
	case request.StepRequest != nil:
		err = closeStep()
	default:
		err = target.Flush(ctx)
	}
	return c.result(ctx, target, id, exit, err)
}

func run(ctx context.Context, target broker.Target, id string, request Request, watcher Watcher) (*pb.Exit, error) {
	// The guest keeps the timeout. This is for a guest that does not.
	patience := time.Until(target.Sandbox.ExpiresAt)
	if request.Background {
		patience = 0
	} else if request.Timeout > 0 {
		patience = request.Timeout
	}
	ctx, cancel := context.WithTimeout(ctx, patience+router.CallTimeout)
	defer cancel()
	events, err := target.Commands().Run(ctx, request.wire(id))
	if err != nil {
		return nil, router.Explain(err)
	}
	return follow(events, &pb.CommandInfo{Command: id, Step: target.Step}, request.Background, watcher)
}

// follow holds a guest to the order of events: started, output, exit.
func follow(events *connect.ServerStreamForClient[pb.CommandEvent], command *pb.CommandInfo, onlyStart bool, watcher Watcher) (*pb.Exit, error) {
	defer events.Close()
	if !events.Receive() || events.Msg().GetStarted() == nil {
		return nil, brokenOff(events.Err())
	}
	command.Pid = events.Msg().GetStarted().GetPid()
	if err := watcher.Started(command); err != nil {
		return nil, err
	}
	var exit *pb.Exit
	for events.Receive() {
		output := events.Msg().GetOutput()
		if onlyStart || exit != nil {
			return nil, brokenOff(nil)
		}
		if exit = events.Msg().GetExit(); output != nil {
			if err := watcher.Output(output); err != nil {
				return nil, err
			}
		}
	}
	if exit == nil && (!onlyStart || events.Err() != nil) {
		return nil, brokenOff(events.Err())
	}
	return exit, nil
}

func brokenOff(err error) error {
	return cmp.Or[error](router.Explain(err), fault.New(fault.Unavailable, "the sandbox broke off the command's stream"))
}

// closeAfter closes the step around a background command. It lasts no longer than the step, whose end kills the command.
func closeAfter(target broker.Target, id string, closeStep func() error) {
	events, err := target.Commands().Attach(context.Background(), &pb.AttachRequest{Command: id, Offset: math.MaxInt64})
	if err != nil {
		return
	}
	if exit, _ := follow(events, &pb.CommandInfo{}, false, ignore{}); exit != nil {
		_ = closeStep() // otherwise it ends at its deadline
	}
}

type ignore struct{}

func (ignore) Started(*pb.CommandInfo) error { return nil }

func (ignore) Output(*pb.Output) error { return nil }

func (c Commands) result(ctx context.Context, target broker.Target, id string, exit *pb.Exit, flushErr error) (Result, error) {
	if flushErr != nil {
		return Result{}, flushErr
	}
	denials, err := c.Store.Denials(ctx, target.Sandbox.Run, id, MaxDenials)
	return Result{Exit: exit, Denials: denials}, err
}

// Attach follows a command from an offset of its output. The command does not depend on it.
func (c Commands) Attach(ctx context.Context, caller access.Caller, sandbox, id string, offset int64, watcher Watcher) (Result, error) {
	target, err := c.Broker.Enter(ctx, caller, sandbox, "")
	if err != nil {
		return Result{}, err
	}
	events, err := target.Commands().Attach(ctx, &pb.AttachRequest{Command: router.Clip(id), Offset: offset})
	if err != nil {
		return Result{}, router.Explain(err)
	}
	exit, err := follow(events, &pb.CommandInfo{Command: id}, false, watcher)
	if err != nil {
		return Result{}, c.Broker.Diagnose(ctx, target, err)
	}
	return c.result(ctx, target, id, exit, target.Flush(ctx))
}
