// Package fleet admits workers, leases to them, reaches them, and is the provisioner for them.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/silence"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Timing is how long things last for workers. Zero values get defaults.
type Timing struct {
	// Lease is how long a worker serves without hearing from the control plane, and GiveUp how long it is waited for.
	Lease, GiveUp time.Duration
	Certificate   time.Duration
}

// RestartLease covers a planned restart of a worker or of the control plane.
const RestartLease = time.Minute

// Fleet is safe for concurrent use.
type Fleet struct {
	// Renewed and Lapsed count the leases that this replica has given, and has found run out.
	Renewed, Lapsed atomic.Int64

	store    *store.Store
	keyring  *keyring.Keyring
	identity mtls.Identity
	dial     mtls.Dial
	timing   Timing
	// stopping is closed when this replica is about to stop.
	stopping chan struct{}
	// beats belongs to Review.
	beats    silence.Timeline
	renewals renewals

	mu sync.Mutex
	// ways are those in use since aged, and oldWays those of the period before.
	ways, oldWays map[string]*http.Transport
	aged          time.Time
	// renewed is when each worker last had a short lease of this replica.
	renewed map[string]time.Time
}

// New returns a fleet, to which the control plane calls as identity.
func New(db *store.Store, keys *keyring.Keyring, identity mtls.Identity, dial mtls.Dial, timing Timing) *Fleet {
	const lease, giveUp, certificate = 10 * time.Second, time.Minute, 30 * 24 * time.Hour
	return &Fleet{
		store: db, keyring: keys, identity: identity, dial: dial,
		timing:   Timing{cmp.Or(timing.Lease, lease), cmp.Or(timing.GiveUp, giveUp), cmp.Or(timing.Certificate, certificate)},
		stopping: make(chan struct{}), ways: map[string]*http.Transport{}, renewed: map[string]time.Time{},
	}
}

// AwaitKeys returns when every worker that may hold a lease has a key set at least as new as version.
func (f *Fleet) AwaitKeys(ctx context.Context, version int64) error {
	var behind store.Worker
	err := f.store.Await(ctx, func() (_ bool, err error) {
		behind, err = f.store.WorkerWithoutKeys(context.WithoutCancel(ctx), version)
		return false, err
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return cmp.Or[error](err, fault.New(fault.Unavailable, "worker %s has not taken the new key; the old one stays in use", behind.Name))
}

// Change edits a worker that a caller has named. If edit ends executions, it must read the worker again afterwards.
func (f *Fleet) Change(ctx context.Context, name string, edit func(store.Tx, *store.Worker) error) error {
	return f.store.Write(ctx, func(tx store.Tx) error {
		worker, err := tx.Worker(ctx, name)
		if errors.Is(err, store.ErrNotFound) {
			return unknown(name)
		}
		if err == nil {
			err = edit(tx, &worker)
		}
		if err != nil {
			return err
		}
		return tx.PutWorker(ctx, worker)
	})
}

func unknown(name string) error { return fault.New(fault.NotFound, "there is no worker %.64q", name) }
