package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/blobs"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// requireSharedBlobs keeps replicas from splitting their snapshots between stores. The first one marks its own.
func requireSharedBlobs(ctx context.Context, db *store.Store, parts blobs.Store) error {
	const part = "mark"
	mark, err := db.BlobMark(ctx)
	if errors.Is(err, store.ErrNotFound) {
		mark = ids.New("installation")
		if err = parts.Put(ctx, mark, part, 0, strings.NewReader("")); err == nil {
			err = db.Write(ctx, func(tx store.Tx) error { return tx.AddBlobMark(ctx, mark) })
		}
		if err == nil {
			mark, err = db.BlobMark(ctx)
		}
	}
	if err != nil {
		return err
	}
	content, err := parts.Open(ctx, mark, part)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--blobs is not where this database keeps its snapshots: it lacks %s/%s", mark, part)
	} else if err != nil {
		return err
	}
	return content.Close()
}
