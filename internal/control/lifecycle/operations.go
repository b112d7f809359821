package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// breath is the least time between two operations, so that calls which waited for one get through before the next.
const breath = 50 * time.Millisecond

var (
	errBusy = errors.New("another operation has begun first")
	errDone = errors.New("the sandbox is as it was asked to be")
)

// Pause saves a sandbox and ends its execution. Its steps keep their deadlines, and its lifetime waits.
func (l *Lifecycle) Pause(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToPause})
}

// PauseFiles is Pause, after which the sandbox starts from its files.
func (l *Lifecycle) PauseFiles(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToPause, FilesOnly: true})
}

// ResumeFor is Resume, with a new timeout if the sandbox has one.
func (l *Lifecycle) ResumeFor(ctx context.Context, caller access.Caller, id string, timeout time.Duration, fromFiles bool) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToResume, Timeout: timeout, FromFiles: fromFiles})
}

// Resume gives a paused sandbox a new execution, on a named worker or any.
func (l *Lifecycle) Resume(ctx context.Context, caller access.Caller, id, worker string, fromFiles bool) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToResume, Worker: worker, FromFiles: fromFiles})
}

// ResumeOnDemand is Resume for a caller that the router has authorised.
func (l *Lifecycle) ResumeOnDemand(ctx context.Context, id, by string) error {
	_, err := l.operate(ctx, id, store.Operation{Goal: store.ToResume, By: by})
	return err
}

// Move gives a running sandbox a new execution, on a named worker or, if it can, on another than its own.
func (l *Lifecycle) Move(ctx context.Context, caller access.Caller, id, worker string) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToMove, Worker: worker, Fallback: true})
}

// Reactivate raises the attempt of a running sandbox, which voids its grants and gives standing fresh credentials.
func (l *Lifecycle) Reactivate(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	return l.operateFor(ctx, caller, id, store.Operation{Goal: store.ToReactivate})
}

func (l *Lifecycle) operateFor(ctx context.Context, caller access.Caller, id string, operation store.Operation) (store.Sandbox, error) {
	sandbox, err := caller.FindSandbox(ctx, l.Store.Reader, id, access.ToUse)
	if saves := operation.Goal == store.ToPause || operation.Goal == store.ToMove; err == nil && saves {
		err = requireSpaceFor(ctx, l.Store.Reader, caller, sandbox)
	}
	if err != nil {
		return store.Sandbox{}, err
	}
	operation.By = caller.Name
	return l.operate(ctx, id, operation)
}

// operate waits for any operation that is under way, and then sees this one through.
func (l *Lifecycle) operate(ctx context.Context, id string, operation store.Operation) (store.Sandbox, error) {
	for {
		seen, err := l.awaitRest(ctx, id)
		if err == nil && seen.State == store.Running && operation.Goal == store.ToMove && operation.By != byEviction {
			err = l.requireDestination(ctx, seen, operation.Worker)
		}
		if err != nil {
			return seen, err
		}
		if seen.State == store.Running && seen.Operation.Goal != store.ToCreate {
			time.Sleep(min(breath-time.Since(seen.ChangedAt), breath))
		}
		d := driver{Lifecycle: l}
		d.sandbox, err = l.change(ctx, id, func(tx store.Tx, sandbox *store.Sandbox) error {
			if sandbox.Turn != seen.Turn {
				return errBusy
			}
			return begin(ctx, tx, sandbox, operation)
		})
		switch {
		case errors.Is(err, errBusy):
		case errors.Is(err, errDone):
			return d.sandbox, nil
		case err != nil:
			return seen, err
		default:
			return d.finish(ctx)
		}
	}
}

// awaitRest returns the sandbox once no operation is under way.
func (l *Lifecycle) awaitRest(ctx context.Context, id string) (sandbox store.Sandbox, err error) {
	waiting, cancel := context.WithTimeout(ctx, outcomePatience)
	defer cancel()
	err = l.Store.Await(waiting, func() (bool, error) {
		sandbox, err = l.Store.Sandbox(ctx, id)
		return !sandbox.State.Changing(), err
	})
	if err = cmp.Or(err, ctx.Err()); err == nil && sandbox.State.Changing() {
		err = fault.New(fault.Unavailable, "the sandbox is still %s", sandbox.State)
	}
	return sandbox, err
}

// requireDestination refuses a move that could only end in a pause. A new pod thus starts while the sandbox still serves.
func (l *Lifecycle) requireDestination(ctx context.Context, sandbox store.Sandbox, worker string) error {
	if _, kept := l.Router.Keyring.Keys().GatewayRoot(sandbox.Settings.Trusts); !kept {
		return errRootWithdrawn
	}
	source, sourceErr := l.Store.Worker(ctx, sandbox.Route.Worker)
	need, err := needOf(sandbox, worker)
	if err = cmp.Or(sourceErr, err); err == nil {
		need.From, need.Avoid, need.Memory = source.Name, source.Name, &pb.Manifest{Machine: source.Machine, Runtime: source.Runtime}
		_, err = l.Provisioner.Acquire(ctx, need)
	}
	return err
}

// begin stores an operation's first state, as this replica's to drive.
func begin(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, operation store.Operation) error {
	if err := router.RequireLive(*sandbox); err != nil {
		return err
	}
	paused := sandbox.State == store.Paused
	switch operation.ID = ids.New("op"); {
	case paused && operation.Goal == store.ToPause, !paused && operation.Goal == store.ToResume && !operation.FromFiles:
		return errDone
	case paused && operation.Goal == store.ToResume:
		if err := quota.RequireRoom(ctx, tx.Reader, sandbox.Tenant, sandbox.Limits.MemoryMB); err != nil {
			return err
		}
		operation.FromFiles, operation.Timeout = operation.FromFiles || sandbox.Settings.FilesOnly, cmp.Or(operation.Timeout, DemandedTimeout)
		enter(sandbox, store.Placing)
	case paused:
		return fault.New(fault.SandboxPaused, "the sandbox is paused; resume it, on the worker that you want")
	case operation.Goal == store.ToResume:
		return fault.New(fault.Conflict, "the sandbox is running; pause it before starting it from its files")
	case operation.Goal == store.ToReactivate:
		enter(sandbox, store.Activating)
	default:
		snapshot := newSnapshot(*sandbox)
		if err := tx.PutSnapshot(ctx, snapshot); err != nil {
			return err
		}
		if sandbox.Saving = snapshot.ID; operation.Goal == store.ToMove {
			operation.Avoid = sandbox.Route.Worker
		}
		enter(sandbox, store.Saving)
	}
	sandbox.Operation, sandbox.Turn, sandbox.Beat = operation, sandbox.Turn+1, 1
	return nil
}

// PauseIdle begins to pause those of a worker's sandboxes that ask for it and have no step. The sweep sees that through.
func (l *Lifecycle) PauseIdle(ctx context.Context, worker string, idle []*pb.Idle) error {
	if len(idle) == 0 {
		return nil
	}
	candidates, err := l.Store.SandboxesThatIdle(ctx, worker)
	for _, seen := range candidates {
		// One whose pause has just failed is not tried again at once.
		rested := time.Since(seen.ChangedAt).Seconds() >= float64(seen.IdleSeconds)
		quiet := slices.ContainsFunc(idle, func(i *pb.Idle) bool { return Names(i.GetExecution(), seen) && i.GetSeconds() >= seen.IdleSeconds })
		if !rested || !quiet || requireSpace(ctx, l.Store.Reader, seen) != nil {
			continue
		}
		_, failure := l.change(ctx, seen.ID(), func(tx store.Tx, sandbox *store.Sandbox) error {
			steps, err := tx.LiveSteps(ctx, sandbox.Run, sandbox.ID())
			if err != nil || len(steps) > 0 || sandbox.Turn != seen.Turn || sandbox.State != store.Running {
				return err
			}
			err = begin(ctx, tx, sandbox, store.Operation{Goal: store.ToPause, By: "idleness"})
			sandbox.Beat = 0
			return err
		})
		err = cmp.Or(err, failure)
	}
	return err
}

// Names reports whether a worker means the sandbox's latest execution.
func Names(execution *pb.Execution, sandbox store.Sandbox) bool {
	return execution.GetSandbox() == sandbox.ID() && execution.GetGeneration() == sandbox.Route.Generation
}
