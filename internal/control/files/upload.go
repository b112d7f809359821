package files

import (
	"bytes"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	chunkSize = 256 << 10
	// maxResent is how much of an upload is kept, to be sent again to another execution.
	maxResent = 8 << 20
)

// upload is a caller's content, whose beginning can be sent more than once.
type upload struct {
	content io.Reader
	kept    [][]byte
	size    int64
	ended   bool
}

// Write makes or replaces a file. If content breaks off, the old file stays.
func (f Files) Write(ctx context.Context, at Place, mode uint32, content io.Reader) (info *pb.FileInfo, err error) {
	u := upload{content: content}
	err = f.do(ctx, at, func(sandbox *router.Target, target *pb.Target) error {
		if err := sandbox.Recheck(ctx); err != nil {
			return err
		}
		return sandbox.Do(ctx, router.Once, func(ctx context.Context, link router.Link) error {
			info, err = u.attempt(ctx, link, &pb.WriteRequest{Target: target, Mode: mode, Attributes: at.Attributes})
			return err
		})
	})
	return info, err
}

func (u *upload) attempt(ctx context.Context, link router.Link, first *pb.WriteRequest) (*pb.FileInfo, error) {
	if u.size > maxResent {
		return nil, fault.New(fault.Conflict, "the upload was interrupted after more than %d MiB, and the file is unchanged; send it again", maxResent>>20)
	}
	stream, err := link.Files().Write(ctx)
	if err != nil {
		return nil, err
	}
	sentLast, readErr := u.send(stream, first)
	info, err := stream.CloseAndReceive()
	switch {
	case readErr != nil:
		return nil, fault.New(fault.Invalid, "the upload broke off: %v", readErr)
	case err != nil && !sentLast:
		return nil, errors.Join(err, router.ErrNoEffect)
	}
	return info, err
}

// send stops early if the guest has answered, which CloseAndReceive then tells of.
func (u *upload) send(stream *connect.ClientStreamForClientSimple[pb.WriteRequest, pb.FileInfo], message *pb.WriteRequest) (sentLast bool, err error) {
	for i := 0; ; i, message = i+1, new(pb.WriteRequest) {
		if i < len(u.kept) {
			message.Data = u.kept[i]
		} else if message.Data, err = u.next(); err != nil {
			return false, err
		}
		message.Last = u.ended && i >= len(u.kept)-1
		// A message whose sending fails has not left whole.
		if sent := stream.Send(message) == nil; !sent || message.GetLast() {
			return sent, nil
		}
	}
}

func (u *upload) next() ([]byte, error) {
	var chunk bytes.Buffer
	if u.size > 0 {
		chunk.Grow(chunkSize + bytes.MinRead)
	}
	size, err := io.CopyN(&chunk, u.content, chunkSize)
	if u.ended = errors.Is(err, io.EOF); err != nil && !u.ended {
		return nil, err
	}
	if u.size, u.kept = u.size+size, append(u.kept, chunk.Bytes()); u.size > maxResent {
		u.kept = nil
	}
	return chunk.Bytes(), nil
}
