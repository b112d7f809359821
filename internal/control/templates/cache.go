package templates

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// keptFor is how long builds, and blobs that nothing refers to, outlast their last use.
const keptFor = 7 * 24 * time.Hour

// cacheKey names the result of making something from its inputs.
func cacheKey(inputs ...any) string {
	encoded, _ := json.Marshal(inputs) // they are plain values
	return fmt.Sprintf("%d-%x", layout.ImageVersion, sha256.Sum256(encoded))
}

// recall returns what a tenant has under a key. No tenant's key finds another's.
func (t *Templates) recall(ctx context.Context, tenant, key string) (root store.Root, found bool, err error) {
	err = t.Store.Write(ctx, func(tx store.Tx) error {
		cached, err := tx.Cached(ctx, tenant, key)
		if root = cached.Root; err == nil {
			root.Image, err = tx.UseBlob(ctx, root.Image.Digest)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return root, false, nil
	}
	return root, err == nil, err
}

func (t *Templates) remember(ctx context.Context, tenant, key string, root store.Root) error {
	return t.Store.Write(ctx, func(tx store.Tx) error { return tx.PutCached(ctx, store.Cached{Tenant: tenant, Name: key, Root: root}) })
}

// keep stores content unless it is there. With afresh it stores it anyway, which replaces a copy that has been damaged.
func (t *Templates) keep(ctx context.Context, digest string, size int64, content io.Reader, afresh bool) (blob store.Blob, err error) {
	err = t.Store.Write(ctx, func(tx store.Tx) error {
		if blob, err = tx.UseBlob(ctx, digest); !errors.Is(err, store.ErrNotFound) && (err != nil || !afresh) {
			return err
		}
		// The row comes first, so that what a crash leaves is collected.
		blob = store.Blob{ID: ids.New("blb"), Size: size}
		return tx.PutBlob(ctx, blob)
	})
	if err != nil || blob.Digest != "" {
		return blob, err
	}
	if err := t.Blobs.Put(ctx, blob.ID, layout.PartImage, size, content); err != nil {
		return blob, err
	}
	blob.Digest = digest
	return blob, t.Store.Write(ctx, func(tx store.Tx) error { return tx.PutBlob(ctx, blob) })
}

func (t *Templates) keepFile(ctx context.Context, file *os.File, afresh bool) (store.Blob, error) {
	hash := sha256.New()
	_, seekErr := file.Seek(0, io.SeekStart)
	size, err := io.Copy(hash, file)
	if err = cmp.Or(seekErr, err); err != nil {
		return store.Blob{}, err
	}
	return t.keep(ctx, fmt.Sprintf("%x", hash.Sum(nil)), size, io.NewSectionReader(file, 0, size), afresh)
}

func (t *Templates) read(ctx context.Context, blob store.Blob, use func(io.Reader) error) error {
	content, err := t.Blobs.Open(ctx, blob.ID, layout.PartImage)
	if err != nil {
		return err
	}
	defer content.Close()
	return use(content)
}

// Collect fails the builds whose replicas have gone, and removes what is old. One goroutine calls it, as often as it likes.
func (t *Templates) Collect(ctx context.Context) error {
	if time.Since(t.collected) < abandoned/2 {
		return nil
	}
	t.collected = time.Now()
	since := t.collected.Add(-keptFor)
	silent, silentErr := t.Store.SilentBuilds(ctx, t.collected.Add(-abandoned))
	old, oldErr := t.Store.OldBuilds(ctx, since)
	unused, unusedErr := t.Store.UnusedBlobs(ctx, since)
	err := cmp.Or(silentErr, oldErr, unusedErr)
	for _, build := range silent {
		build.State, build.Failure = store.BuildFailed, stoppedFailure
		err = cmp.Or(err, t.Store.Write(ctx, func(tx store.Tx) error { return tx.UpdateBuild(ctx, build, store.BuildRunning) }))
	}
	if old {
		err = cmp.Or(err, t.Store.Write(ctx, func(tx store.Tx) error { return tx.DeleteBuilds(ctx, since) }))
	}
	for _, blob := range unused {
		err = cmp.Or(err, t.remove(ctx, blob.ID, since))
	}
	return err
}

func (t *Templates) remove(ctx context.Context, blob string, since time.Time) error {
	err := t.Store.Write(ctx, func(tx store.Tx) error { return tx.CondemnBlob(ctx, blob, since) })
	if err == nil {
		err = t.Blobs.Remove(ctx, blob)
	}
	if err == nil {
		err = t.Store.Write(ctx, func(tx store.Tx) error { return tx.DeleteBlob(ctx, blob) })
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
