package store

import (
	"cmp"
	"context"
	"time"
)

// Removing is the RevokedBy of a run that is being removed. Such a run has no tenant, so nobody sees it.
const Removing = "its retention"

// unneeded selects the runs that nothing lives in or starts from.
const unneeded = `tenant != '' AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE run = runs.id AND ` + live + `)
	AND NOT EXISTS (SELECT 1 FROM snapshots WHERE run = runs.id)
	AND NOT EXISTS (SELECT 1 FROM arms JOIN steps ON steps.id = arms.step WHERE steps.run = runs.id)`

// RunsAfter lists some of all tenants' runs, oldest first.
func (r Reader) RunsAfter(ctx context.Context, id string) ([]Run, error) {
	return all[Run](ctx, r, "SELECT * FROM runs WHERE id > $1 ORDER BY id LIMIT 256", id)
}

// IdleSince returns the time of a run's last entry. It fails with ErrNotFound if the run is still needed.
func (r Reader) IdleSince(ctx context.Context, run string) (time.Time, error) {
	last, err := one[parsed](ctx, r, "SELECT line FROM ledger WHERE run = $1 AND EXISTS (SELECT 1 FROM runs WHERE id = $1 AND "+unneeded+") ORDER BY seq DESC LIMIT 1", run)
	return last.Time, err
}

// HideRun begins a run's removal. It fails with ErrNotFound if the run is still needed.
func (tx Tx) HideRun(ctx context.Context, id string) error {
	if err := tx.change(ctx, "UPDATE runs SET tenant = '', revoked_by = $2 WHERE id = $1 AND "+unneeded, id, Removing); err != nil {
		return err
	}
	return cmp.Or(tx.exec(ctx, "UPDATE sandboxes SET tenant = '' WHERE run = $1", id), tx.exec(ctx, "DELETE FROM api_keys WHERE run != '' AND run = $1", id))
}

// ErodeRun removes some of a hidden run's rows, few enough to keep nobody waiting, and reports whether those were the last.
func (tx Tx) ErodeRun(ctx context.Context, id string) (gone bool, err error) {
	const atOnce = 2000
	for _, some := range []string{
		"DELETE FROM ledger WHERE run = $1 AND seq IN (SELECT seq FROM ledger WHERE run = $1 ORDER BY seq LIMIT $2)",
		"DELETE FROM steps WHERE id IN (SELECT steps.id FROM sandboxes JOIN steps ON sandbox = sandboxes.id WHERE sandboxes.run = $1 LIMIT $2)",
		"DELETE FROM sandboxes WHERE id IN (SELECT id FROM sandboxes WHERE run = $1 LIMIT $2)",
	} {
		result, err := tx.db.exec(ctx, tx.tx, some, []any{id, atOnce})
		if err != nil {
			return false, err
		}
		if count, err := result.RowsAffected(); err != nil || count == atOnce {
			return false, err
		}
	}
	return true, cmp.Or(tx.exec(ctx, "DELETE FROM run_terms WHERE run = $1", id), tx.exec(ctx, "DELETE FROM runs WHERE id = $1", id))
}
