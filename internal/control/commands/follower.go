package commands

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// acknowledgeEvery leaves the guest most of its buffer to fill while an acknowledgement is on its way.
	acknowledgeEvery = layout.KeptOutput / 4
	// leavePatience is short, since the guest gives up on a follower by itself.
	leavePatience = 5 * time.Second
)

// follower carries one command's events to a watcher, from execution to execution, with no byte lost or repeated.
type follower struct {
	target  *router.Target
	command string
	// run is nil for a command that has been started by another call.
	run     *pb.RunRequest
	watcher Watcher

	name    string
	started bool
	// offset is what the watcher has, of which unacknowledged counts against the guest's buffer.
	offset         int64
	unacknowledged int
	exit           *pb.Exit
}

func (c Commands) follow(ctx context.Context, f follower) (*pb.Exit, error) {
	if f.name = ids.New("flw"); f.run != nil {
		f.run.Follower = f.name
	}
	if err := f.target.Recheck(ctx); err != nil {
		return nil, err
	}
	traced := ctx
	// What a caller attaches to may be any text, which is not for a header.
	if ids.CheckName("command", f.command) == nil {
		traced = router.ForCommand(ctx, f.command)
	}
	err := f.target.Do(traced, router.Deduplicated, f.followOnce)
	// If it is this replica that is stopping, its caller may come back through another.
	if callerLeft := ctx.Err() != nil || (err != nil && fault.From(err) == nil); callerLeft && f.exit == nil && !f.run.GetBackground() {
		f.leave(c.Life)
	}
	return f.exit, err
}

func (f *follower) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	f.target.Begun()
	_ = f.target.Do(ctx, router.Repeatable, func(ctx context.Context, link router.Link) error {
		_, err := link.Commands().Acknowledge(ctx, &pb.Acknowledgement{Command: f.command, Follower: f.name, Leave: true, Kill: f.run != nil && !f.run.GetDetachable()})
		return err
	})
}

// followOnce holds a guest to the order of events: started, output, exit.
func (f *follower) followOnce(ctx context.Context, link router.Link) error {
	ctx, cancel := context.WithTimeout(ctx, f.patience())
	defer cancel()
	events, err := f.open(ctx, link.Commands())
	if err != nil {
		return err
	}
	defer events.Close()
	if !events.Receive() || events.Msg().GetStarted() == nil {
		return brokenOff(events.Err())
	}
	if err := f.start(events.Msg().GetStarted()); err != nil {
		return err
	}
	for f.exit == nil && !f.run.GetBackground() {
		if !events.Receive() {
			return brokenOff(events.Err())
		}
		if f.exit = events.Msg().GetExit(); f.exit == nil {
			if err := f.pass(ctx, link, events.Msg().GetOutput()); err != nil {
				return err
			}
		}
	}
	// Reading the stream's end lets its connection be used again.
	if events.Receive() {
		cancel()
	}
	return nil
}

// patience is for a guest that does not keep the timeout itself.
func (f *follower) patience() time.Duration {
	switch {
	case f.run.GetBackground():
		return router.CallTimeout
	case f.run.GetTimeoutMs() > 0:
		return router.CallTimeout + time.Duration(f.run.GetTimeoutMs())*time.Millisecond
	}
	return router.CallTimeout + time.Until(f.target.Sandbox.ExpiresAt)
}

func (f *follower) open(ctx context.Context, commands pb.CommandServiceClient) (*connect.ServerStreamForClient[pb.CommandEvent], error) {
	if f.unacknowledged = 0; f.run != nil && !f.started {
		return commands.Run(ctx, f.run)
	}
	return commands.Attach(ctx, &pb.AttachRequest{Command: f.command, Offset: f.offset, Follower: f.name})
}

func (f *follower) start(info *pb.CommandInfo) error {
	if f.started {
		return nil
	}
	// What follows needs no step, whose end must not keep the command's own from being told.
	step := f.target.Step
	f.started, f.target.Step = true, ""
	f.target.Begun()
	return f.watcher.Started(&pb.CommandInfo{Command: f.command, Step: step, Pid: info.GetPid()})
}

func (f *follower) pass(ctx context.Context, link router.Link, output *pb.Output) error {
	if output == nil {
		return brokenOff(nil)
	}
	if err := f.watcher.Output(output); err != nil {
		return err
	}
	f.offset = output.GetOffset() + int64(len(output.GetData()))
	if f.unacknowledged += len(output.GetData()) + layout.OutputOverhead; f.unacknowledged < acknowledgeEvery {
		return nil
	}
	f.unacknowledged = 0
	// A command may have ended and been forgotten while the last of its output is on its way.
	_, err := link.Commands().Acknowledge(ctx, &pb.Acknowledgement{Command: f.command, Offset: f.offset, Follower: f.name})
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil
	}
	return err
}

func brokenOff(err error) error {
	return cmp.Or[error](err, fault.New(fault.Unavailable, "the sandbox broke off the command's stream"))
}
