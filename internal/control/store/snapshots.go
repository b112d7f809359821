package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// Snapshot describes a guest's memory and files, whose parts are in the blob store.
type Snapshot struct {
	ID                     string
	Tenant, StartedBy, Run string
	// Sandbox, Generation and Worker name the execution that it was taken of.
	Sandbox    string
	Generation int64
	Worker     string
	Template   string
	Limits     Limits
	// Standing is what its processes held, and Labels what its run had.
	Standing []capability.Capability
	Labels   []string
	// Manifest is empty until it is whole.
	Manifest []byte
	Size     int64
	// It is garbage unless a caller has Kept it, it is held, or a sandbox or a template refers to it.
	Kept                 bool
	HeldUntil, CreatedAt time.Time
	// Settings are its sandbox's. Name is a caller's, if it is kept.
	Settings Settings
	Name     string
}

func (s *Snapshot) fields() []any {
	return []any{
		&s.ID, &s.Tenant, &s.StartedBy, &s.Run, &s.Sandbox, &s.Generation, &s.Worker, &s.Template, document{&s.Limits},
		document{&s.Standing}, document{&s.Labels}, &s.Manifest, &s.Size, &s.Kept, instant{&s.HeldUntil}, instant{&s.CreatedAt},
		document{&s.Settings}, &s.Name, &s.Settings.Root.Image.ID,
	}
}

// Whole reports whether all of its parts have been stored.
func (s Snapshot) Whole() bool { return len(s.Manifest) > 0 }

// Snapshot returns one that is not garbage.
func (r Reader) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	return one[Snapshot](ctx, r, "SELECT * FROM snapshots WHERE id = $1 AND NOT ("+garbage+")", id)
}

// KeptSnapshots lists those that are visible.
func (r Reader) KeptSnapshots(ctx context.Context, v Visible, page Page) ([]Snapshot, error) {
	return all[Snapshot](ctx, r, "SELECT * FROM snapshots WHERE "+v.where("run")+" AND kept AND id < $4 ORDER BY id DESC LIMIT $5",
		v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit)
}

// KeptSnapshotsCalled lists those that are visible, and have the one name as their ID or either as their name.
func (r Reader) KeptSnapshotsCalled(ctx context.Context, v Visible, name, alias string) ([]Snapshot, error) {
	return all[Snapshot](ctx, r, `SELECT * FROM snapshots WHERE tenant = $1 AND $2 IN ('', started_by) AND $3 IN ('', run)
		AND kept AND (id = $4 OR name IN ($4, $5)) ORDER BY id DESC`, v.Tenant, v.StartedBy, v.Run, name, alias)
}

// garbage keeps the planner from the index of holds, in which nearly all are zero.
const garbage = `NOT kept AND held_until + 0 = 0
	AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE snapshot = snapshots.id)
	AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE saving = snapshots.id)
	AND NOT EXISTS (SELECT 1 FROM templates WHERE snapshot = snapshots.id)`

// GarbageSnapshots looks at a few hundred after an ID, and lists those that nothing refers to. Nothing can come to refer
// to them again. It also returns where to go on, which after the last is the empty ID.
func (r Reader) GarbageSnapshots(ctx context.Context, after string) (found []Snapshot, next string, err error) {
	last, err := one[text](ctx, r, "SELECT id FROM snapshots WHERE id > $1 ORDER BY id LIMIT 1 OFFSET 255", after)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, after, err
	}
	found, err = all[Snapshot](ctx, r, "SELECT * FROM snapshots WHERE id > $1 AND id <= $2 AND "+garbage, after, cmp.Or(last.value, "~"))
	return found, last.value, err
}

// OverheldSnapshots lists those whose hold has run out.
func (r Reader) OverheldSnapshots(ctx context.Context, now time.Time) ([]Snapshot, error) {
	return all[Snapshot](ctx, r, "SELECT * FROM snapshots WHERE held_until BETWEEN 1 AND $1", instant{&now})
}

// HoldSnapshot changes a hold that there is. The zero time ends it.
func (tx Tx) HoldSnapshot(ctx context.Context, id string, until time.Time) error {
	return tx.exec(ctx, "UPDATE snapshots SET held_until = $2 WHERE id = $1 AND held_until != 0", id, instant{&until})
}

// PutSnapshot adds one, or stores what can change of one that was read in this transaction.
func (tx Tx) PutSnapshot(ctx context.Context, s Snapshot) error {
	return tx.insert(ctx, "snapshots", s.fields(), `ON CONFLICT (id) DO UPDATE SET labels = excluded.labels,
		manifest = excluded.manifest, size = excluded.size, kept = excluded.kept, held_until = excluded.held_until,
		settings = excluded.settings, name = excluded.name`)
}

// ReleaseSnapshotsOf lets go of all that were kept of a run.
func (tx Tx) ReleaseSnapshotsOf(ctx context.Context, run string) error {
	return tx.exec(ctx, "UPDATE snapshots SET kept = FALSE WHERE run = $1", run)
}

// DeleteSnapshot forgets one whose parts are gone.
func (tx Tx) DeleteSnapshot(ctx context.Context, id string) error {
	return tx.exec(ctx, "DELETE FROM snapshots WHERE id = $1", id)
}

// SnapshotBytes adds up the sizes of a run's snapshots, without one.
func (r Reader) SnapshotBytes(ctx context.Context, run, without string) (int64, error) {
	sum, err := one[number](ctx, r, "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM snapshots WHERE run = $1 AND (kept OR id != $2)", run, without)
	return sum.value, err
}

type text struct{ value string }

func (t *text) fields() []any { return []any{&t.value} }

// BlobMark returns the name by which replicas know their blob store, or ErrNotFound.
func (r Reader) BlobMark(ctx context.Context) (string, error) {
	mark, err := one[text](ctx, r, "SELECT mark FROM blob_mark")
	return mark.value, err
}

// AddBlobMark does nothing if there is one.
func (tx Tx) AddBlobMark(ctx context.Context, mark string) error {
	return tx.exec(ctx, "INSERT INTO blob_mark SELECT CAST($1 AS TEXT) WHERE NOT EXISTS (SELECT 1 FROM blob_mark)", mark)
}
