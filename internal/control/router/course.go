package router

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

const (
	// changePatience is how long a new call waits for a pause, a resume or a move.
	changePatience = 5 * time.Minute
	pausedPoll     = 100 * time.Millisecond
)

// course is what has become of one call so far.
type course struct {
	*Target
	replay   Replay
	timeline int64
	// reached is set once the guest may have had the call.
	reached, retried bool
}

// recover returns nil when the call is to be made again.
func (c *course) recover(ctx context.Context, failure error) error {
	stale, unreached := errors.Is(failure, identity.ErrRefreshRoute), errors.Is(failure, mtls.ErrUnreached)
	c.reached = c.reached || (!stale && !unreached && !errors.Is(failure, ErrNoEffect))
	replayable := !c.reached || c.replay != Once
	mayRetry := replayable && !c.retried && connect.CodeOf(failure) != connect.CodeDeadlineExceeded

	patience := reportPatience
	if mayRetry && !unreached {
		patience = 0
	}
	rejected := c.Sandbox.Route
	changed, err := c.awaitChange(ctx, patience)
	switch {
	case err != nil:
		return err
	case changed && !replayable:
		return cmp.Or(RequireLive(c.Sandbox), unknownOutcome(failure))
	case changed:
		err = c.settle(ctx)
	case !mayRetry && (!c.begun || !unreached):
		if c.reached && c.replay != Repeatable {
			return unknownOutcome(failure)
		}
		return failure
	}
	if c.retried = !changed; stale {
		c.router.routes.repair(c.user, rejected, c.Sandbox)
	}
	return err
}

func unknownOutcome(failure error) error {
	return fault.New(fault.OutcomeUnknown, "the call may or may not have taken effect, and was not repeated: %s", fault.From(failure).Detail)
}

func (c *course) awaitChange(ctx context.Context, patience time.Duration) (changed bool, err error) {
	turn := c.Sandbox.Turn
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = c.router.Store.Await(waiting, func() (bool, error) {
		err := c.read(ctx)
		changed = c.Sandbox.Turn != turn || c.Sandbox.State != store.Running
		return changed, err
	})
	return changed, cmp.Or(err, ctx.Err())
}

func (c *course) read(ctx context.Context) error {
	sandbox, err := c.router.Store.Sandbox(ctx, c.Sandbox.ID())
	if err == nil {
		c.Sandbox, c.cached = sandbox, false
	}
	return err
}

// settle returns nil once the sandbox is running, and the call can go on there.
func (c *course) settle(ctx context.Context) error {
	underWay, waiting := c.begun || (c.reached && c.replay == Deduplicated), ctx
	if !underWay {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, changePatience)
		defer cancel()
	}
	err := c.router.Store.Await(waiting, func() (bool, error) {
		if err := cmp.Or(c.read(ctx), c.obstacle(underWay)); err != nil || c.Sandbox.State != store.Paused {
			return c.Sandbox.State == store.Running, err
		}
		if underWay {
			time.Sleep(pausedPoll)
			return false, nil
		}
		return false, c.router.Wake(ctx, c.Sandbox, c.by)
	})
	c.timeline = c.Sandbox.Timeline
	if err = cmp.Or(err, ctx.Err()); err == nil && c.Sandbox.State != store.Running {
		return fault.New(fault.Unavailable, "the sandbox is still %s", c.Sandbox.State)
	}
	return err
}

func (c *course) obstacle(underWay bool) error {
	sandbox := c.Sandbox
	switch {
	case c.pinned.Complete() && !sandbox.Has(c.pinned):
		return ErrGone
	case c.pinned.Complete():
		return nil
	case sandbox.State == store.Deleted && !c.reached && !c.begun:
		return fault.Unknown("sandbox")
	case sandbox.Timeline != c.timeline && (underWay || c.Step != ""):
		return cmp.Or[error](RequireLive(sandbox), fault.New(fault.SandboxRestored, "the sandbox went back to snapshot %s, and has forgotten what came after it", sandbox.Snapshot))
	}
	return RequireLive(sandbox)
}
