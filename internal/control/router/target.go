package router

import (
	"context"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Replay says whether a call that may have arrived can be made again. One that was refused, or never sent, always can.
type Replay int

// The kinds of call.
const (
	Once         Replay = iota // it is not, and reports an unknown outcome
	Deduplicated               // the guest knows it by an ID, unless the sandbox has gone back to a snapshot
	Repeatable                 // it has no effect, or the same one again
)

// ErrNoEffect marks the error of a call that is known to have changed nothing.
var ErrNoEffect = errors.New("the call had no effect")

const (
	// reportPatience is about as long as a worker takes to report a host's death.
	reportPatience = time.Second
	// steady is how long a stream must have lasted for its breaking to count as a new failure.
	steady = 5 * time.Second
)

// Target is a caller's way to a sandbox, whichever execution that has, on behalf of a step or standing. It is for one goroutine.
type Target struct {
	// Sandbox is as it was last read.
	Sandbox store.Sandbox
	Step    string

	router *Router
	user   user
	by     string
	cached bool
	// pinned is set if no other execution will do.
	pinned identity.Route
	begun  bool
}

// Begun notes that the caller has seen a part of a stream, which from then on waits through pauses and outages.
func (t *Target) Begun() { t.begun = true }

// Recheck reads the durable identity, as is due just before a stream opens.
func (t *Target) Recheck(ctx context.Context) (err error) {
	if t.cached {
		t.cached = false
		t.Sandbox, err = t.router.Store.Sandbox(ctx, t.Sandbox.ID())
	}
	return err
}

// Do makes a call once the sandbox is running. After a stale route or a broken connection it rebuilds the call
// once, and once for each change of the sandbox's that has come between. Its error is explained.
func (t *Target) Do(ctx context.Context, replay Replay, call func(context.Context, Link) error) error {
	c := course{Target: t, replay: replay, timeline: t.Sandbox.Timeline}
	if !t.mayTry() {
		if err := c.settle(ctx); err != nil {
			return err
		}
	}
	for {
		began := time.Now()
		leased, release := t.router.leases.take(ctx, t.Sandbox.Route, replay)
		err := Explain(call(leased, t.router.To(t.Sandbox.Route, t.Step)))
		release()
		if ctx.Err() != nil || (!errors.Is(err, identity.ErrRefreshRoute) && !fault.Is(err, fault.Unavailable)) {
			return err
		}
		c.retried = c.retried && (!t.begun || time.Since(began) < steady)
		if err := c.recover(ctx, err); err != nil {
			return err
		}
	}
}

// mayTry lets the control plane take authority from an execution that is changing.
func (t *Target) mayTry() bool {
	state := t.Sandbox.State
	return state == store.Running || (t.pinned.Complete() && state != store.Starting && state != store.Aborting)
}

// Ask is Do for a call that is not a stream.
func Ask[Answer any](ctx context.Context, t *Target, replay Replay, call func(context.Context, Link) (Answer, error)) (answer Answer, err error) {
	err = t.Do(ctx, replay, func(ctx context.Context, link Link) (err error) {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		answer, err = call(ctx, link)
		return err
	})
	return answer, err
}
