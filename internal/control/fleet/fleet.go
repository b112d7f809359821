// Package fleet admits workers, leases to them, reaches them, and is the provisioner for them.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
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
	store    *store.Store
	keyring  *keyring.Keyring
	identity mtls.Identity
	dial     mtls.Dial
	timing   Timing
	// stopping is closed when this replica is about to stop.
	stopping chan struct{}
	// beats belongs to Review.
	beats silence.Watch[beat]

	mu   sync.Mutex
	ways map[string]way
	// renewed is when each worker last had a short lease of this replica.
	renewed map[string]time.Time
}

type way struct {
	publicKey []byte
	transport *http.Transport
}

// New returns a fleet, to which the control plane calls as identity.
func New(db *store.Store, keys *keyring.Keyring, identity mtls.Identity, dial mtls.Dial, timing Timing) *Fleet {
	const lease, giveUp, certificate = 10 * time.Second, time.Minute, 30 * 24 * time.Hour
	return &Fleet{
		store: db, keyring: keys, identity: identity, dial: dial,
		timing:   Timing{cmp.Or(timing.Lease, lease), cmp.Or(timing.GiveUp, giveUp), cmp.Or(timing.Certificate, certificate)},
		stopping: make(chan struct{}), ways: map[string]way{}, renewed: map[string]time.Time{},
	}
}

// Transport reaches the holder of a worker's key, wherever that last registered.
func (f *Fleet) Transport(ctx context.Context, name string) (*http.Transport, error) {
	f.mu.Lock()
	known := f.ways[name].transport
	f.mu.Unlock()
	if known != nil {
		return known, nil
	}
	worker, err := f.store.Worker(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("%w to worker %s: %w", mtls.ErrUnreached, name, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ways[name].transport == nil {
		f.ways[name] = way{worker.PublicKey, f.identity.Transport(mtls.WorkerName(name), worker.PublicKey, f.dialer(name))}
	}
	return f.ways[name].transport, nil
}

func (f *Fleet) dialer(name string) mtls.Dial {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		worker, err := f.store.Worker(ctx, name)
		if err != nil {
			return nil, err
		}
		return f.dial(ctx, network, worker.Address)
	}
}

// forget drops the ways for which stale holds, with their idle connections.
func (f *Fleet) forget(stale func(name string, publicKey []byte) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, known := range f.ways {
		if stale(name, known.publicKey) {
			known.transport.CloseIdleConnections()
			delete(f.ways, name)
		}
	}
}

// Close closes idle connections.
func (f *Fleet) Close() { f.forget(func(string, []byte) bool { return true }) }

// AwaitKeys returns when every worker that may hold a lease has a key set at least as new as version.
func (f *Fleet) AwaitKeys(ctx context.Context, version int64) error {
	var behind []store.Worker
	err := f.store.Await(ctx, func() (_ bool, err error) {
		behind, err = f.store.Workers(context.WithoutCancel(ctx))
		behind = slices.DeleteFunc(behind, func(w store.Worker) bool { return w.Fenced() || w.KeysVersion >= version })
		return len(behind) == 0, err
	})
	if err == nil && len(behind) > 0 {
		return fault.New(fault.Unavailable, "worker %s has not taken the new key; the old one stays in use", behind[0].Name)
	}
	return err
}

// Change edits a worker that a caller has named.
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
