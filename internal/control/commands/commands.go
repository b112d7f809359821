// Package commands runs commands in sandboxes on behalf of callers. What a guest says of them is bounded, and believed no further.
package commands

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/broker"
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
	// Life ends when this replica stops.
	Life context.Context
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
	if err := request.check(MaxArguments); err != nil {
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
		request.Env, err = c.withOwnEnv(target.Sandbox, request.Env)
	}
	if err == nil {
		err = request.checkFits(id)
	}
	if err == nil {
		exit, err = c.follow(ctx, follower{target: target, command: id, run: request.wire(id), watcher: watcher})
	}
	c.blameStep(ctx, request.StepID, exit)
	switch {
	case err != nil && request.Detachable && request.StepRequest != nil && ctx.Err() != nil:
		go c.closeAfter(target, request.StepID, id, closeStep)
		return Result{}, err
	case err != nil:
		_ = closeStep() // otherwise it ends at its deadline
		return Result{}, err
	case request.Background && request.StepRequest != nil:
		go c.closeAfter(target, request.StepID, id, closeStep)
		fallthrough
	case request.Background:
		return Result{}, nil
	case request.StepRequest != nil:
		err = closeStep()
	default:
		err = c.Broker.Router.Flush(ctx, target.Sandbox)
	}
	return c.result(ctx, target, id, exit, err)
}

// blameStep is for a step that ended during a pause or a move. A restore kills its processes before the guest learns why.
func (c Commands) blameStep(ctx context.Context, id string, exit *pb.Exit) {
	const killed = 128 + 9
	if id != "" && exit.GetCode() == killed && !exit.GetStepEnded() && !exit.GetTimedOut() {
		step, err := c.Store.Step(ctx, id)
		exit.StepEnded = err == nil && !step.Holds(time.Now())
	}
}

// closeAfter closes the step around a background command. It lasts no longer than the step, whose end kills the command.
func (c Commands) closeAfter(target *router.Target, step, id string, closeStep func() error) {
	ctx, cancel := context.WithCancel(c.Life)
	defer cancel()
	// A pause would otherwise keep this waiting long after the step has ended.
	go func(id string) {
		defer cancel()
		for step, err := c.Store.Step(ctx, id); err == nil && step.Holds(time.Now()); step, err = c.Store.Step(ctx, id) {
			select {
			case <-time.After(time.Until(step.ExpiresAt)):
			case <-ctx.Done():
				return
			}
		}
	}(step)
	target.Begun()
	if exit, _ := c.follow(ctx, follower{target: target, command: id, offset: math.MaxInt64, watcher: ignore{}}); exit != nil {
		_ = closeStep() // otherwise it ends at its deadline
	}
}

type ignore struct{}

func (ignore) Started(*pb.CommandInfo) error { return nil }

func (ignore) Output(*pb.Output) error { return nil }

func (c Commands) result(ctx context.Context, target *router.Target, id string, exit *pb.Exit, flushErr error) (Result, error) {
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
	exit, err := c.follow(ctx, follower{target: target, command: router.Clip(id), offset: offset, watcher: watcher})
	if err != nil {
		return Result{}, err
	}
	return c.result(ctx, target, id, exit, c.Broker.Router.Flush(ctx, target.Sandbox))
}

// withOwnEnv lays a command's variables over its sandbox's.
func (c Commands) withOwnEnv(sandbox store.Sandbox, env map[string]string) (map[string]string, error) {
	hidden, err := c.Broker.Catalog.Unhide(sandbox.Tenant, sandbox.Settings.Hidden)
	all := map[string]string{}
	maps.Copy(all, hidden.Env)
	maps.Copy(all, env)
	return all, err
}
