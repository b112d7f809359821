package store

import (
	"cmp"
	"context"
	"time"
)

// Blob is an image, a layer or an upload. Its ID is never used again, so a removal cannot take a later copy of the same content.
type Blob struct {
	ID     string `json:"id"`
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

func (b *Blob) fields() []any { return []any{&b.ID, &b.Digest, &b.Size} }

// UseBlob finds one by its digest, and keeps it from being collected for a while.
func (tx Tx) UseBlob(ctx context.Context, digest string) (Blob, error) {
	blob, err := one[Blob](ctx, tx.Reader, "SELECT id, digest, size FROM blobs WHERE digest = $1 ORDER BY id DESC", digest)
	if err != nil {
		return blob, err
	}
	return blob, tx.PutBlob(ctx, blob)
}

// PutBlob adds or completes one, as used just now.
func (tx Tx) PutBlob(ctx context.Context, b Blob) error {
	return tx.insert(ctx, "blobs", append(b.fields(), instant{new(Now())}), "ON CONFLICT (id) DO UPDATE SET digest = excluded.digest, used_at = excluded.used_at")
}

const unusedBlob = `used_at < $1 AND NOT EXISTS (SELECT 1 FROM templates WHERE image = blobs.id)
	AND NOT EXISTS (SELECT 1 FROM snapshots WHERE image != '' AND image = blobs.id)
	AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE ` + live + ` AND image != '' AND image = blobs.id)`

// UnusedBlobs lists some that nothing refers to, and that have not been used since a time.
func (r Reader) UnusedBlobs(ctx context.Context, since time.Time) ([]Blob, error) {
	return all[Blob](ctx, r, "SELECT id, digest, size FROM blobs WHERE "+unusedBlob+" LIMIT 256", instant{&since})
}

// CondemnBlob keeps one from being found. It fails with ErrNotFound if that has come into use again.
func (tx Tx) CondemnBlob(ctx context.Context, id string, since time.Time) error {
	return cmp.Or(
		tx.change(ctx, "UPDATE blobs SET digest = '' WHERE "+unusedBlob+" AND id = $2", instant{&since}, id),
		tx.exec(ctx, "DELETE FROM cached WHERE content = $1", id),
	)
}

// DeleteBlob forgets one whose content is gone.
func (tx Tx) DeleteBlob(ctx context.Context, id string) error {
	return tx.exec(ctx, "DELETE FROM blobs WHERE id = $1", id)
}

// Cached is a blob that a tenant has had before, in the place of an image, with what came with it.
type Cached struct {
	Tenant, Name string
	Root         Root
}

func (c *Cached) fields() []any {
	return []any{&c.Tenant, &c.Name, &c.Root.Image.ID, document{&c.Root}}
}

// Cached returns one.
func (r Reader) Cached(ctx context.Context, tenant, name string) (Cached, error) {
	return one[Cached](ctx, r, "SELECT * FROM cached WHERE tenant = $1 AND name = $2", tenant, name)
}

// PutCached adds or replaces one.
func (tx Tx) PutCached(ctx context.Context, c Cached) error {
	return tx.insert(ctx, "cached", c.fields(), "ON CONFLICT (tenant, name) DO UPDATE SET content = excluded.content, document = excluded.document")
}
