package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// ErrSessionEnded tells a worker to register again.
var ErrSessionEnded = errors.New("the worker's session has ended")

// Register begins a session. The worker learns what reconcile has seen, which includes that session, before it gets a lease.
func (f *Fleet) Register(ctx context.Context, name string, description store.Description, reconcile func(store.Tx) error) (session int64, err error) {
	err = f.Change(ctx, name, func(tx store.Tx, w *store.Worker) (err error) {
		if w.Pod != "" {
			description.Slots = 1
		}
		// Its hosts may still hold the lease of its last session.
		w.State, w.Description, w.Lease = store.WorkerReady, description, max(w.Lease, f.timing.Lease)
		w.Session, w.Renewal, w.KeysVersion = w.Session+1, 0, 0
		w.Beat, err = tx.NextBeat(ctx)
		session = w.Session
		return cmp.Or(err, tx.PutWorker(ctx, *w), reconcile(tx))
	})
	f.forget(name)
	return session, err
}

// Renew returns a lease once it is on record.
func (f *Fleet) Renew(ctx context.Context, name string, request *pb.RenewRequest) (time.Duration, error) {
	lease, longest, long := f.timing.Lease, max(f.timing.Lease, RestartLease), request.GetRestart() || f.IsStopping()
	if long {
		lease = longest
	}
	err := f.renewals.record(ctx, f.store, store.Renewal{
		Worker: name, Session: request.GetSession(), Number: request.GetNumber(), KeysVersion: request.GetKeysVersion(), Restarting: request.GetRestart(), Pooled: request.Pooled,
		// If this answer is lost, it keeps the lease that it has.
		Least: lease, Most: max(lease, time.Duration(request.GetHoldsMs())*time.Millisecond),
	})
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("a later renewal has arrived first")
		if worker, readErr := f.store.Worker(ctx, name); readErr != nil || worker.Session != request.GetSession() {
			err = cmp.Or(readErr, ErrSessionEnded)
		}
	}
	if err == nil {
		f.Renewed.Add(1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.renewed, name); err == nil && !long {
		f.renewed[name] = time.Now()
	}
	return lease, err
}

// Stopping is closed when this replica is about to stop.
func (f *Fleet) Stopping() <-chan struct{} { return f.stopping }

// IsStopping reports whether Stopping is closed.
func (f *Fleet) IsStopping() bool {
	select {
	case <-f.stopping:
		return true
	default:
		return false
	}
}

// LengthenLeases gives this replica's workers a moment to take leases that outlast its restart. It is called once.
func (f *Fleet) LengthenLeases() {
	const patience, pause = 2 * time.Second, 5 * time.Millisecond
	close(f.stopping)
	for deadline := time.Now().Add(patience); f.hasShortLeases() && time.Now().Before(deadline); {
		time.Sleep(pause)
	}
}

func (f *Fleet) hasShortLeases() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.renewed, func(_ string, at time.Time) bool { return time.Since(at) > f.timing.Lease/2 })
	return len(f.renewed) > 0
}
