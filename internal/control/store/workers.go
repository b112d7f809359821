package store

import (
	"cmp"
	"context"
	"math"
	"time"
)

// WorkerState says whether a worker may hold a lease.
type WorkerState string

// The states.
const (
	WorkerReady      WorkerState = "ready"
	WorkerRestarting WorkerState = "restarting"
	WorkerSilent     WorkerState = "silent"
	WorkerLost       WorkerState = "lost"
)

// Worker is one that has joined.
type Worker struct {
	Name      string
	PublicKey []byte
	State     WorkerState
	Draining  bool
	Description
	// Session rises at each registration and each fence. Renewal is the number of its latest request in that session.
	Session, Renewal int64
	// Beat is from NextBeat, when it was last heard from or fenced. From then on it holds a lease for no longer than Lease.
	Beat        int64
	Lease       time.Duration
	KeysVersion int64
	// Pod is a UID, if it is a pod.
	Pod string
	// Sandboxes counts its residents, and PromisedMB adds up their memory limits.
	Sandboxes, PromisedMB int64
}

// Description is what a worker says of itself. Its address only locates it.
type Description struct {
	Address   string `json:"address"`
	Substrate string `json:"substrate"`
	// Unenforced names the limits that it cannot enforce.
	Unenforced []string `json:"unenforced,omitempty"`
	Machine    string   `json:"machine"`
	Runtime    string   `json:"runtime"`
	Slots      int64    `json:"slots"`
	MemoryMB   int64    `json:"memory_mb"`
	// Pooled is how many sandboxes were ready in its pool at its latest renewal.
	Pooled int64 `json:"pooled,omitempty"`
}

func (w *Worker) fields() []any {
	return []any{
		&w.Name, &w.PublicKey, &w.State, &w.Draining, document{&w.Description}, &w.Session, &w.Renewal, &w.Beat, &w.Lease, &w.KeysVersion,
		&w.Pod, &w.Sandboxes, &w.PromisedMB, new(w.Crowding()),
	}
}

// Crowding is the share of its memory that it has promised, in millionths. It is greatest if the worker can take nothing.
func (w Worker) Crowding() int64 {
	if w.State != WorkerReady || w.Draining || w.Sandboxes >= w.Slots {
		return math.MaxInt64
	}
	return w.PromisedMB * 1_000_000 / max(w.MemoryMB, 1)
}

// Dismissed reports whether it is a pod that has been given up. Unlike a machine, that cannot come back.
func (w Worker) Dismissed() bool { return w.Pod != "" && w.State == WorkerLost }

// Fenced reports whether the worker has no lease, and gets none before it has acted on all that is recorded by then.
func (w Worker) Fenced() bool { return w.State == WorkerSilent || w.State == WorkerLost }

// Worker returns one.
func (r Reader) Worker(ctx context.Context, name string) (Worker, error) {
	return one[Worker](ctx, r, "SELECT * FROM workers WHERE name = $1", name)
}

// Workers lists them by name.
func (r Reader) Workers(ctx context.Context) ([]Worker, error) {
	return all[Worker](ctx, r, "SELECT * FROM workers ORDER BY name")
}

// RoomiestWorkers lists those that are not pods, least crowded first.
func (r Reader) RoomiestWorkers(ctx context.Context, limit int64) ([]Worker, error) {
	return all[Worker](ctx, r, "SELECT * FROM workers WHERE pod = '' ORDER BY crowding, name LIMIT $1", limit)
}

// WorkerWithKey returns the one that has joined with it.
func (r Reader) WorkerWithKey(ctx context.Context, publicKey []byte) (Worker, error) {
	return one[Worker](ctx, r, "SELECT * FROM workers WHERE public_key = $1", publicKey)
}

// WorkerWithoutKeys returns one that may hold a lease, and has an older key set than version.
func (r Reader) WorkerWithoutKeys(ctx context.Context, version int64) (Worker, error) {
	return one[Worker](ctx, r, "SELECT * FROM workers WHERE state IN ('ready', 'restarting') AND keys_version < $1 LIMIT 1", version)
}

// PutWorker adds a worker, or stores one that was read in this transaction.
func (tx Tx) PutWorker(ctx context.Context, w Worker) error {
	return tx.insert(ctx, "workers", w.fields(), `ON CONFLICT (name) DO UPDATE SET public_key = excluded.public_key, state = excluded.state,
		draining = excluded.draining, description = excluded.description, session = excluded.session, renewal = excluded.renewal,
		beat = excluded.beat, lease = excluded.lease, keys_version = excluded.keys_version,
		sandboxes = excluded.sandboxes, promised_mb = excluded.promised_mb, crowding = excluded.crowding`)
}

// DeleteWorker removes one, with the token that would admit its key again.
func (tx Tx) DeleteWorker(ctx context.Context, name string) error {
	return cmp.Or(
		tx.exec(ctx, "DELETE FROM join_tokens WHERE used_by IN (SELECT public_key FROM workers WHERE name = $1)", name),
		tx.change(ctx, "DELETE FROM workers WHERE name = $1", name),
	)
}

// AddJoinToken adds one, and drops those that have expired.
func (tx Tx) AddJoinToken(ctx context.Context, hash []byte, expiresAt time.Time) error {
	return cmp.Or(
		tx.exec(ctx, "DELETE FROM join_tokens WHERE expires_at <= $1", instant{new(Now())}),
		tx.exec(ctx, "INSERT INTO join_tokens (hash, expires_at) VALUES ($1, $2)", hash, instant{&expiresAt}),
	)
}

// UseJoinToken fails with ErrNotFound if the token is unknown, has expired, or has admitted another key.
func (tx Tx) UseJoinToken(ctx context.Context, hash, publicKey []byte) error {
	return tx.change(ctx, "UPDATE join_tokens SET used_by = $2 WHERE hash = $1 AND expires_at > $3 AND (used_by IS NULL OR used_by = $2)",
		hash, publicKey, instant{new(Now())})
}
