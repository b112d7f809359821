package fleet

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Provisioner is how the control plane gets a place for an execution.
type Provisioner interface {
	// Acquire names a worker that can be Occupied, as far as can be told outside a transaction. It may be repeated.
	Acquire(ctx context.Context, need Need) (string, error)
	// Release gives back one that will not be.
	Release(ctx context.Context, worker string, need Need)
}

// Need is what an execution asks of a worker.
type Need struct {
	Sandbox, Run string
	Limits       store.Limits
	// From is the worker that the sandbox is about to leave, if any.
	From string
	// Worker is empty if any will do. Avoid is then the last choice.
	Worker, Avoid string
	// Substrate is empty if any will do.
	Substrate string
	// Memory is set if a snapshot's memory is to be restored.
	Memory *pb.Manifest
	// AnyMachine is set if that memory maps an image, and none of a machine's files.
	AnyMachine bool
}

// Acquire implements Provisioner. Of the workers that are not pods, it picks the one that has promised the least share of its memory.
func (f *Fleet) Acquire(ctx context.Context, need Need) (string, error) {
	if need.Worker != "" {
		worker, err := f.store.Worker(ctx, need.Worker)
		switch {
		case errors.Is(err, store.ErrNotFound), worker.Substrate == identity.Gate:
			return "", unknown(need.Worker)
		case worker.Pod != "":
			return "", fault.New(fault.Conflict, "worker %s is a pod, and a pod cannot be asked for by name", need.Worker)
		}
		return need.Worker, cmp.Or(err, need.Check(worker))
	}
	// It reads them all only if none of the roomiest will do.
	const few = 16
	workers, err := f.store.RoomiestWorkers(ctx, few)
	name, refusal := need.choose(workers)
	if len(workers) == few && (refusal != nil || name == need.Avoid) {
		workers, err = f.store.RoomiestWorkers(ctx, math.MaxInt32)
		name, refusal = need.choose(workers)
	}
	return name, cmp.Or(err, refusal)
}

// Release implements Provisioner. A worker promises nothing before it is occupied.
func (*Fleet) Release(context.Context, string, Need) {}

func (n Need) choose(workers []store.Worker) (string, error) {
	crowding := func(w store.Worker) int64 {
		if w.Name == n.Avoid {
			return math.MaxInt64
		}
		return w.Crowding()
	}
	slices.SortStableFunc(workers, func(a, b store.Worker) int { return cmp.Compare(crowding(a), crowding(b)) })
	var passing, lasting error
	for _, worker := range workers {
		if worker.Substrate == identity.Gate {
			continue
		}
		switch err := n.Check(worker); {
		case err == nil:
			return worker.Name, nil
		case fault.Is(err, fault.SnapshotIncompatible):
			lasting = err
		default:
			passing = err
		}
	}
	switch {
	case passing != nil && lasting != nil:
		return "", fault.New(fault.Unavailable, "no worker can take it: %v, and %v", passing, lasting)
	case passing != nil:
		return "", fault.New(fault.Unavailable, "no worker can take it: %v", passing)
	}
	return "", cmp.Or[error](lasting, fault.New(fault.Unavailable, "no worker has joined"))
}

// ErrTaken means that what was acquired no longer fits, so it is worth acquiring again.
var ErrTaken = fault.New(fault.Unavailable, "the worker has just been filled, or has gone")

// Occupy counts an execution against a worker that can take it in this transaction, and returns that.
func Occupy(ctx context.Context, tx store.Tx, name string, need Need) (store.Worker, error) {
	worker, err := tx.Worker(ctx, name)
	if err == nil && worker.Pod != "" {
		err = tx.UsePod(ctx, name, need.Sandbox)
	}
	if errors.Is(err, store.ErrNotFound) || (err == nil && need.Check(worker) != nil) {
		return worker, ErrTaken
	} else if err != nil {
		return worker, err
	}
	worker.Sandboxes, worker.PromisedMB = worker.Sandboxes+1, worker.PromisedMB+need.Limits.MemoryMB
	return worker, tx.PutWorker(ctx, worker)
}

// Vacate undoes Occupy, when the execution's end is recorded. A pod gets no other.
func Vacate(ctx context.Context, tx store.Tx, sandbox store.Sandbox) error {
	worker, err := tx.Worker(ctx, sandbox.Route.Worker)
	if err == nil && worker.Pod != "" {
		err = tx.SpendPod(ctx, worker.Name)
	}
	if err != nil {
		return unlessMissing(err)
	}
	worker.Sandboxes, worker.PromisedMB = worker.Sandboxes-1, worker.PromisedMB-sandbox.Limits.MemoryMB
	return tx.PutWorker(ctx, worker)
}

// Check says why a worker cannot take the execution.
func (n Need) Check(w store.Worker) error {
	const offer = "start it from its files instead, with from_files"
	switch {
	case n.Substrate != "" && n.Substrate != w.Substrate:
		return fault.New(fault.Unavailable, "the template needs %s, and worker %s has %s", n.Substrate, w.Name, w.Substrate)
	case n.Memory != nil && !n.AnyMachine && n.Memory.GetMachine() != w.Machine:
		return fault.New(fault.SnapshotIncompatible, "the sandbox's memory maps the files of another machine than worker %s's; %s", w.Name, offer)
	case n.Memory != nil && n.Memory.GetRuntime() != w.Runtime:
		return fault.New(fault.SnapshotIncompatible, "the sandbox's memory needs the runtime and processor %s, and worker %s has %s; %s",
			n.Memory.GetRuntime(), w.Name, w.Runtime, offer)
	case w.State != store.WorkerReady:
		return fault.New(fault.Unavailable, "worker %s is %s", w.Name, w.State)
	case w.Draining:
		return fault.New(fault.Unavailable, "worker %s is draining", w.Name)
	case w.Sandboxes >= w.Slots && w.Name != n.From:
		return fault.New(fault.Unavailable, "worker %s has all of its %d slots in use", w.Name, w.Slots)
	}
	return nil
}
