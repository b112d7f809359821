package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

const (
	fencePoll = 200 * time.Millisecond
	// confirmPatience outlasts the longest lease by default.
	confirmPatience = RestartLease + 5*time.Second
)

var errFenced = fault.New(fault.Unavailable, "the worker has gone silent, and its lease has run out")

// Review fences the workers whose leases have run out, and gives up those that stay silent. It reads none that
// has been heard from within a lease. One goroutine calls it.
func (f *Fleet) Review(ctx context.Context, giveUp func(ctx context.Context, tx store.Tx, worker string) error) error {
	f.age()
	began := time.Now()
	latest, err := f.store.LatestBeat(ctx)
	if err != nil {
		return err
	}
	f.beats.Look(began, latest)
	oldest := f.beats.Before(f.timing.Lease)
	quiet, err := f.store.QuietWorkers(ctx, oldest)
	if err != nil {
		return err
	}
	for _, seen := range quiet {
		// Clocks run at rates that differ by far less than this.
		const drift = 50
		silence := f.beats.Age(seen.Beat)
		// Giving up counts from the fence, which shows that the store works and so that the silence is the worker's.
		lapsed := !seen.Fenced() && silence > seen.Lease+seen.Lease/drift
		lost := seen.Fenced() && silence > max(f.timing.GiveUp-f.timing.Lease, 0)
		if oldest = min(oldest, seen.Beat); lapsed || seen.Fenced() {
			f.forget(seen.Name)
		}
		if !lapsed && !lost {
			continue
		}
		err = errors.Join(err, f.Change(ctx, seen.Name, func(tx store.Tx, w *store.Worker) (err error) {
			switch {
			case w.Beat != seen.Beat || w.State != seen.State:
			case lapsed:
				f.Lapsed.Add(1)
				w.State, w.Session, w.Lease = store.WorkerSilent, w.Session+1, 0
				w.Beat, err = tx.NextBeat(ctx)
			default:
				if err = giveUp(ctx, tx, w.Name); err == nil {
					*w, err = tx.Worker(ctx, w.Name)
				}
				w.State = store.WorkerLost
			}
			return err
		}))
	}
	f.beats.Forget(oldest)
	return err
}

// WhileHeard runs act until the worker is fenced, which it then reports with a fault.
func (f *Fleet) WhileHeard(ctx context.Context, name string, act func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(fencePoll, func() {
		for ctx.Err() == nil {
			if IsFenced(ctx, f.store.Reader, name) {
				cancel(errFenced)
			}
			pause(ctx)
		}
	}).Stop()
	err := act(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errFenced) {
		return errFenced
	}
	return err
}

// Confirm has a worker take some authority away or, if it cannot be reached, waits for its fence.
// Whoever records that must find, in that transaction, that the worker IsFenced still.
func (f *Fleet) Confirm(ctx context.Context, name string, act func(context.Context) error) (fenced bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	err = f.WhileHeard(ctx, name, func(ctx context.Context) error {
		for {
			if err := act(ctx); !errors.Is(err, mtls.ErrUnreached) || !pause(ctx) {
				return err
			}
		}
	})
	if errors.Is(err, errFenced) {
		return true, nil
	}
	return false, err
}

// IsFenced is false if that cannot be told.
func IsFenced(ctx context.Context, db store.Reader, name string) bool {
	worker, err := db.Worker(ctx, name)
	return err == nil && worker.Fenced()
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(fencePoll):
		return true
	case <-ctx.Done():
		return false
	}
}
