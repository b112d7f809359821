package shelf

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Retrying carries a part again if its connection breaks, so that a transfer outlasts the replica that it went through.
type Retrying struct{ Shelf }

// Put implements Shelf.
func (r Retrying) Put(ctx context.Context, snapshot, part string, file *os.File, size int64) error {
	return retry(ctx, func(bool) error { return r.Shelf.Put(ctx, snapshot, part, file, size) })
}

// Get implements Shelf.
func (r Retrying) Get(ctx context.Context, snapshot string, part *pb.Part, to string) error {
	return retry(ctx, func(again bool) error {
		if again {
			os.Remove(to)
		}
		return r.Shelf.Get(ctx, snapshot, part, to)
	})
}

// retry takes an answer, and a failure of this machine's own disk, as final.
func retry(ctx context.Context, transfer func(again bool) error) error {
	const first, last = 25 * time.Millisecond, 4 * time.Second
	for pause := first; ; pause *= 2 {
		err := transfer(pause > first)
		_, answered := errors.AsType[*connect.Error](err)
		_, local := errors.AsType[*fs.PathError](err)
		if err == nil || answered || local || errors.Is(err, fs.ErrNotExist) || pause > last {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
