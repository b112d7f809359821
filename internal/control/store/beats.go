package store

import (
	"context"
	"time"
)

// LatestBeat is the highest that any worker has been given.
func (r Reader) LatestBeat(ctx context.Context) (int64, error) {
	latest, err := one[number](ctx, r, "SELECT latest FROM beats")
	return latest.value, err
}

// NextBeat is for the workers that this transaction hears from.
func (tx Tx) NextBeat(ctx context.Context) (int64, error) {
	latest, err := one[number](ctx, tx.Reader, "UPDATE beats SET latest = latest + 1 RETURNING latest")
	return latest.value, err
}

// QuietWorkers lists those that are silent, and those that may hold a lease and have had no beat after the given one.
func (r Reader) QuietWorkers(ctx context.Context, beat int64) ([]Worker, error) {
	return all[Worker](ctx, r, `SELECT * FROM workers WHERE state IN ('ready', 'restarting') AND beat <= $1
		UNION ALL SELECT * FROM workers WHERE state = 'silent'`, beat)
}

// Renewal is a worker's request for a lease.
type Renewal struct {
	Worker                       string
	Session, Number, KeysVersion int64
	Restarting                   bool
	// Pooled is nil for a worker that keeps no pool.
	Pooled *int64
	// The lease on record is brought within these.
	Least, Most time.Duration
}

// Renew fails with ErrNotFound unless the worker is in that session, and has had no later renewal.
func (tx Tx) Renew(ctx context.Context, r Renewal, beat int64) error {
	err := tx.change(ctx, `UPDATE workers SET renewal = $3, beat = $4, keys_version = $5, state = CASE WHEN $6 THEN 'restarting' ELSE state END,
		lease = CASE WHEN lease < $7 THEN $7 WHEN lease > $8 THEN $8 ELSE lease END WHERE name = $1 AND session = $2 AND renewal < $3`,
		r.Worker, r.Session, r.Number, beat, r.KeysVersion, r.Restarting, r.Least, r.Most)
	if err != nil || r.Pooled == nil {
		return err
	}
	worker, err := tx.Worker(ctx, r.Worker)
	if err != nil || worker.Pooled == *r.Pooled {
		return err
	}
	worker.Pooled = *r.Pooled
	return tx.PutWorker(ctx, worker)
}
