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
	// Acquire names a worker that Fits, as far as can be told outside a transaction.
	Acquire(ctx context.Context, need Need) (string, error)
}

// Need is what an execution asks of a worker.
type Need struct {
	Sandbox string
	// Worker is empty if any will do. Avoid is then the last choice.
	Worker, Avoid string
	// Substrate is empty if any will do.
	Substrate string
	// Memory is set if a snapshot's memory is to be restored.
	Memory *pb.Manifest
	// AnyMachine is set if that memory maps an image, and none of a machine's files.
	AnyMachine bool
}

// Acquire implements Provisioner. It picks the worker that has promised the least share of its memory.
func (f *Fleet) Acquire(ctx context.Context, need Need) (string, error) {
	workers, workersErr := f.store.Workers(ctx)
	loads, loadsErr := f.store.Loads(ctx, need.Sandbox)
	if err := cmp.Or(workersErr, loadsErr); err != nil {
		return "", err
	}
	share := func(w store.Worker) float64 {
		if w.Name == need.Avoid {
			return math.Inf(1)
		}
		return float64(loads[w.Name].MemoryMB) / float64(max(w.MemoryMB, 1))
	}
	slices.SortStableFunc(workers, func(a, b store.Worker) int { return cmp.Compare(share(a), share(b)) })
	var passing, lasting error
	for _, worker := range workers {
		if need.Worker != "" && need.Worker != worker.Name || worker.Substrate == identity.Gate {
			continue
		}
		switch err := need.check(worker, loads[worker.Name]); {
		case err == nil:
			return worker.Name, nil
		case fault.Is(err, fault.SnapshotIncompatible):
			lasting = err
		default:
			passing = err
		}
	}
	switch {
	case need.Worker != "":
		return "", cmp.Or(passing, lasting, unknown(need.Worker))
	case passing != nil && lasting != nil:
		return "", fault.New(fault.Unavailable, "no worker can take it: %v, and %v", passing, lasting)
	case passing != nil:
		return "", fault.New(fault.Unavailable, "no worker can take it: %v", passing)
	}
	return "", cmp.Or[error](lasting, fault.New(fault.Unavailable, "no worker has joined"))
}

// ErrTaken means that what was acquired no longer fits, so it is worth acquiring again.
var ErrTaken = fault.New(fault.Unavailable, "the worker has just been filled, or has gone")

// Fits returns a worker that can take the execution in this transaction.
func Fits(ctx context.Context, tx store.Tx, name string, need Need) (store.Worker, error) {
	worker, workerErr := tx.Worker(ctx, name)
	loads, loadsErr := tx.Loads(ctx, need.Sandbox)
	err := cmp.Or(workerErr, loadsErr)
	if errors.Is(err, store.ErrNotFound) || (err == nil && need.check(worker, loads[name]) != nil) {
		return worker, ErrTaken
	}
	return worker, err
}

func (n Need) check(w store.Worker, load store.Load) error {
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
	case load.Sandboxes >= w.Slots:
		return fault.New(fault.Unavailable, "worker %s has all of its %d slots in use", w.Name, w.Slots)
	}
	return nil
}
