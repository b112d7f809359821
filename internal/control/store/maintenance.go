package store

import (
	"cmp"
	"context"
	"time"
)

type moment struct{ value time.Time }

func (m *moment) fields() []any { return []any{instant{&m.value}} }

// CollectionHeldUntil is when things may be removed from the blob store again.
func (r Reader) CollectionHeldUntil(ctx context.Context) (time.Time, error) {
	until, err := one[moment](ctx, r, "SELECT held_until FROM collection_hold")
	return until.value, err
}

// HoldCollection never shortens a hold.
func (tx Tx) HoldCollection(ctx context.Context, until time.Time) error {
	return tx.exec(ctx, "UPDATE collection_hold SET held_until = $1 WHERE held_until < $1", instant{&until})
}

// NeededSnapshots lists all that are whole and not garbage.
func (r Reader) NeededSnapshots(ctx context.Context) ([]Snapshot, error) {
	return all[Snapshot](ctx, r, "SELECT * FROM snapshots WHERE manifest IS NOT NULL AND NOT ("+garbage+")")
}

// WholeBlobs lists all that are neither being stored nor being removed.
func (r Reader) WholeBlobs(ctx context.Context) ([]Blob, error) {
	return all[Blob](ctx, r, "SELECT id, digest, size FROM blobs WHERE digest != ''")
}

// AllVolumes lists every tenant's.
func (r Reader) AllVolumes(ctx context.Context) ([]Volume, error) {
	return all[Volume](ctx, r, "SELECT * FROM volumes")
}

// UnfinishedRestore returns when the backup was taken that has just been loaded, or ErrNotFound.
func (r Reader) UnfinishedRestore(ctx context.Context) (time.Time, error) {
	takenAt, err := one[moment](ctx, r, "SELECT taken_at FROM unfinished_restore")
	return takenAt.value, err
}

// FinishRestore also frees every arm, since no gate has joined, and lets no sandbox resume by itself.
func (tx Tx) FinishRestore(ctx context.Context) error {
	return cmp.Or(
		tx.exec(ctx, "UPDATE arms SET step = ''"), tx.exec(ctx, "UPDATE sandboxes SET resume_on_demand = FALSE WHERE "+live), tx.exec(ctx, "DELETE FROM unfinished_restore"),
	)
}

// OtherSessions counts the connections to a shared database that are not this store's. It is for one that has a name of its own.
func (s *Store) OtherSessions(ctx context.Context) (int64, error) {
	if !s.shared {
		return 0, nil
	}
	count, err := one[number](ctx, s.Reader, `SELECT COUNT(*) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND application_name != current_setting('application_name')`)
	return count.value, err
}

// Resealer returns a sealed value under another master key.
type Resealer struct {
	PrivateKey func(PrivateKey) ([]byte, error)
	Secret     func(Secret) ([]byte, error)
	Hidden     func(tenant string, sealed []byte) ([]byte, error)
}

type settingsRow struct {
	id, tenant string
	settings   Settings
}

func (s *settingsRow) fields() []any { return []any{&s.id, &s.tenant, document{&s.settings}} }

// Reseal replaces everything that is sealed.
func (tx Tx) Reseal(ctx context.Context, with Resealer) error {
	keys, keysErr := tx.PrivateKeys(ctx)
	secrets, secretsErr := all[Secret](ctx, tx.Reader, "SELECT * FROM secrets")
	err := cmp.Or(keysErr, secretsErr)
	for _, key := range keys {
		sealed, failure := with.PrivateKey(key)
		err = cmp.Or(err, failure, tx.change(ctx, "UPDATE private_keys SET sealed = $2 WHERE id = $1", key.ID, sealed))
	}
	for _, secret := range secrets {
		sealed, failure := with.Secret(secret)
		err = cmp.Or(err, failure, tx.change(ctx, "UPDATE secrets SET sealed = $3 WHERE tenant = $1 AND name = $2", secret.Tenant, secret.Name, sealed))
	}
	for _, table := range []string{"sandboxes", "snapshots"} {
		rows, failure := all[settingsRow](ctx, tx.Reader, "SELECT id, tenant, settings FROM "+table+` WHERE tenant != '' AND settings LIKE '%"hidden"%'`)
		err = cmp.Or(err, failure)
		for _, row := range rows {
			if row.settings.Hidden != nil {
				row.settings.Hidden, failure = with.Hidden(row.tenant, row.settings.Hidden)
				err = cmp.Or(err, failure, tx.change(ctx, "UPDATE "+table+" SET settings = $2 WHERE id = $1", row.id, document{row.settings}))
			}
		}
	}
	return err
}
