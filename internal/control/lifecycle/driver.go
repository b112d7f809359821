package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	heartbeat = time.Second
	// abandoned is how long an operation's beat stands still before another replica takes it.
	abandoned = 3 * heartbeat
	// outcomePatience is how long a caller waits for an operation that it does not drive itself.
	outcomePatience = 5 * time.Minute
)

// errOvertaken means that the sandbox is no longer where this driver left it.
var errOvertaken = errors.New("the operation has moved on")

// driver owns one turn of a sandbox's operation. Any number may run: only the latest turn's can store anything.
type driver struct {
	*Lifecycle
	sandbox store.Sandbox
	// start is set between placing and starting.
	start *pb.StartRequest
	// span is that of the call which waits for it, if any.
	span trace.Span
}

// advance is change for the state and turn that the driver has seen.
func (d *driver) advance(ctx context.Context, edit func(store.Tx, *store.Sandbox) error) error {
	sandbox, err := d.change(ctx, d.sandbox.ID(), func(tx store.Tx, sandbox *store.Sandbox) error {
		return cmp.Or(d.requireCurrent(*sandbox), edit(tx, sandbox))
	})
	if err == nil {
		d.sandbox = sandbox
	}
	return err
}

func (d *driver) requireCurrent(sandbox store.Sandbox) error {
	if sandbox.Turn != d.sandbox.Turn || sandbox.State != d.sandbox.State || sandbox.Route != d.sandbox.Route {
		return errOvertaken
	}
	return nil
}

// drive goes from stage to stage until the operation is over or another replica's. After an error it is nobody's.
func (d *driver) drive() error {
	id, turn := d.sandbox.ID(), d.sandbox.Turn
	ctx, cancel := context.WithCancel(trace.ContextWithSpan(d.Life, d.span))
	var beating sync.WaitGroup
	beating.Go(func() { defer cancel(); d.beat(ctx, id, turn) })
	var err error
	for err == nil && d.sandbox.State.Changing() && d.sandbox.Turn == turn {
		if err = d.stage(ctx); errors.Is(err, errOvertaken) {
			err = d.reread(ctx)
		}
	}
	cancel()
	if beating.Wait(); err != nil {
		_ = d.setBeat(context.WithoutCancel(ctx), id, turn, 0) // otherwise its silence frees it
	}
	return err
}

func (d *driver) reread(ctx context.Context) error {
	sandbox, err := d.Store.Sandbox(ctx, d.sandbox.ID())
	if err == nil {
		d.sandbox = sandbox
	}
	return err
}

func (d *driver) stage(ctx context.Context) error {
	switch d.sandbox.State {
	case store.Placing:
		return d.place(ctx)
	case store.Starting:
		return d.startExecution(ctx)
	case store.Saving:
		return d.save(ctx)
	case store.Activating:
		return d.activate(ctx)
	}
	stopped, err := d.Stop(ctx, d.sandbox)
	if err == nil {
		d.sandbox = stopped
	}
	return err
}

// beat returns when ctx ends, or the turn has passed.
func (l *Lifecycle) beat(ctx context.Context, id string, turn int64) {
	for count := int64(2); ; count++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
		}
		if errors.Is(l.setBeat(ctx, id, turn, count), store.ErrNotFound) {
			return
		}
	}
}

func (l *Lifecycle) setBeat(ctx context.Context, id string, turn, count int64) error {
	return l.Store.Write(ctx, func(tx store.Tx) error { return tx.SetBeat(ctx, id, turn, count) })
}

// finish drives the operation, and tells its caller the outcome, whichever replica has reached that.
func (d *driver) finish(ctx context.Context) (store.Sandbox, error) {
	begun := d.sandbox
	d.span = trace.SpanFromContext(ctx)
	err := d.drive()
	switch {
	case store.IsDown(err):
		return d.sandbox, err
	case err != nil && d.sandbox.State == store.Activating:
		return d.sandbox, cmp.Or(failureOf(d.sandbox.Operation), router.Explain(err))
	}
	now, operation := d.sandbox, d.sandbox.Operation
	if now.State.Changing() {
		if now, err = d.awaitRest(ctx, now.ID()); err != nil {
			return now, err
		}
	}
	if now.Operation.ID == begun.Operation.ID {
		operation = now.Operation
	}
	switch {
	case operation.Failure != "" && now.Reason != store.RunRevoked:
		return now, failureOf(operation)
	case now.Timeline != begun.Timeline && now.Operation.Goal == store.ToRecover:
		return now, fault.New(fault.SandboxRestored, "the sandbox's execution died, and it went back to snapshot %s", now.Snapshot)
	}
	return now, router.RequireLive(now)
}

func failureOf(operation store.Operation) error {
	if operation.Failure == "" {
		return nil
	}
	return fault.New(fault.Code(operation.FailureCode), "%s", operation.Failure)
}

// fail keeps an operation's first failure.
func fail(operation *store.Operation, code fault.Code, format string, args ...any) {
	if operation.Failure == "" {
		operation.FailureCode, operation.Failure = string(code), router.Clip(fmt.Sprintf(format, args...))
	}
}

type beat struct {
	sandbox     string
	turn, count int64
}

func beatOf(s store.Sandbox) beat { return beat{s.ID(), s.Turn, s.Beat} }

// Orphans lists the sandboxes whose operations no replica drives. One goroutine calls it.
func (l *Lifecycle) Orphans(ctx context.Context) ([]store.Sandbox, error) {
	began := time.Now()
	changing, err := l.Store.ChangingSandboxes(ctx)
	if err != nil {
		return nil, err
	}
	var beats []beat
	for _, sandbox := range changing {
		beats = append(beats, beatOf(sandbox))
	}
	silent := l.beats.Look(began, beats)
	return slices.DeleteFunc(changing, func(s store.Sandbox) bool {
		awaitsWorker := s.State == store.Activating && fleet.IsFenced(ctx, l.Store.Reader, s.Route.Worker)
		return awaitsWorker || (s.Beat != 0 && silent[beatOf(s)] < abandoned)
	}), nil
}

// Adopt takes over an orphan's operation. That alone changes neither its route nor its streams.
func (l *Lifecycle) Adopt(ctx context.Context, orphan store.Sandbox) (err error) {
	d := driver{Lifecycle: l}
	d.sandbox, err = l.change(ctx, orphan.ID(), func(_ store.Tx, sandbox *store.Sandbox) error {
		if beatOf(*sandbox) != beatOf(orphan) || !sandbox.State.Changing() {
			return errOvertaken
		}
		sandbox.Turn, sandbox.Beat = sandbox.Turn+1, 1
		return nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	} else if err != nil {
		return err
	}
	return d.drive()
}
