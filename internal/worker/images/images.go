// Package images is a worker's copies of templates' images. Each is verified once, as it arrives,
// so that a start costs the same whatever its size.
package images

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/worker/shelf"
)

// keptFor is how long an image outlasts its last use.
const keptFor = 7 * 24 * time.Hour

// Cache is a directory of files named by their digests.
type Cache struct {
	Dir   string
	Shelf shelf.Shelf

	fetching singleflight.Group
}

// Link gives an execution its own name for an image, so that pruning takes none that is in use.
// A fetch, which others may be waiting for too, lasts until life ends.
func (c *Cache) Link(ctx, life context.Context, image *pb.Image, to string) error {
	name := filepath.Join(c.Dir, hex.EncodeToString(image.GetContent().GetSha256()))
	select {
	case fetched := <-c.fetching.DoChan(name, func() (any, error) { return nil, c.fetch(life, image, name) }):
		if fetched.Err != nil {
			return fmt.Errorf("fetch the template's image: %w", fetched.Err)
		}
		return os.Link(name, to)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cache) fetch(ctx context.Context, image *pb.Image, name string) error {
	if Touch(name) {
		return nil
	}
	const patience = 30 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	partial := name + ".partial"
	if err := errors.Join(os.MkdirAll(c.Dir, 0o700), os.RemoveAll(partial)); err != nil {
		return err
	}
	defer os.Remove(partial)
	Prune(c.Dir)
	err := shelf.Fetch(ctx, c.Shelf, image.GetBlob(), image.GetContent(), partial)
	if err == nil {
		Touch(partial) // a link has the time of the stored file
		err = shelf.Verify(image.GetBlob(), image.GetContent(), partial)
	}
	if damage, damaged := errors.AsType[*shelf.Damage](err); damaged {
		return fmt.Errorf("it %s; build the template again, with force", damage.How)
	} else if err != nil {
		return err
	}
	if err := sync(partial); err != nil {
		return err
	}
	return errors.Join(os.Rename(partial, name), durable.SyncDirectory(c.Dir))
}

// sync keeps a crash from leaving a file that has its name and not its content.
func sync(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Touch notes a use of a file, and reports whether it is there.
func Touch(name string) bool { return os.Chtimes(name, time.Time{}, time.Now()) == nil }

// Prune removes what has not been used lately. What it fails on waits for the next time.
func Prune(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
