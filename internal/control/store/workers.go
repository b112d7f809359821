package store

import (
	"cmp"
	"context"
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
	// Beat rises whenever it is heard from. From then on it holds a lease for no longer than Lease.
	Beat        int64
	Lease       time.Duration
	KeysVersion int64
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
}

func (w *Worker) fields() []any {
	return []any{&w.Name, &w.PublicKey, &w.State, &w.Draining, document{&w.Description}, &w.Session, &w.Renewal, &w.Beat, &w.Lease, &w.KeysVersion}
}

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

// PutWorker adds a worker, or stores one that was read in this transaction.
func (tx Tx) PutWorker(ctx context.Context, w Worker) error {
	return tx.insert(ctx, "workers", w.fields(), `ON CONFLICT (name) DO UPDATE SET public_key = excluded.public_key, state = excluded.state,
		draining = excluded.draining, description = excluded.description, session = excluded.session, renewal = excluded.renewal,
		beat = excluded.beat, lease = excluded.lease, keys_version = excluded.keys_version`)
}

// DeleteWorker removes one, with the token that would admit its key again.
func (tx Tx) DeleteWorker(ctx context.Context, name string) error {
	return cmp.Or(
		tx.exec(ctx, "DELETE FROM join_tokens WHERE used_by IN (SELECT public_key FROM workers WHERE name = $1)", name),
		tx.change(ctx, "DELETE FROM workers WHERE name = $1", name),
	)
}

// Load is what has been placed on a worker.
type Load struct {
	worker              string
	Sandboxes, MemoryMB int64
}

func (l *Load) fields() []any { return []any{&l.worker, &l.Sandboxes, &l.MemoryMB} }

// Loads returns each worker's, without one sandbox.
func (r Reader) Loads(ctx context.Context, without string) (map[string]Load, error) {
	found, err := all[Load](ctx, r, "SELECT worker, COUNT(*), CAST(SUM(memory_mb) AS BIGINT) FROM sandboxes WHERE "+resident+" AND id != $1 GROUP BY worker", without)
	loads := map[string]Load{}
	for _, load := range found {
		loads[load.worker] = load
	}
	return loads, err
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
