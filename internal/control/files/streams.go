package files

import (
	"cmp"
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Read passes on a file's content piece by piece. There is at least one piece, which may be empty.
func (f Files) Read(ctx context.Context, at Place, each func([]byte) error) error {
	return f.ReadFrom(ctx, at, 0, func(_ *pb.FileInfo, piece []byte) error { return each(piece) })
}

// ReadFrom is Read from an offset, with the file's description.
func (f Files) ReadFrom(ctx context.Context, at Place, offset int64, each func(*pb.FileInfo, []byte) error) error {
	var first *pb.FileInfo
	open := func(files pb.FileServiceClient, ctx context.Context, target *pb.Target) (*connect.ServerStreamForClient[pb.FileChunk], error) {
		target.Offset = offset
		return files.Read(ctx, target)
	}
	return receive(ctx, f, at, open, func(chunk *pb.FileChunk) (bool, error) {
		info := chunk.GetInfo()
		if first = cmp.Or(first, info); info != nil && !proto.Equal(first, info) {
			return false, fault.New(fault.Conflict, "the file changed while its reading was interrupted")
		}
		offset += int64(len(chunk.GetData()))
		return chunk.GetLast(), each(first, chunk.GetData())
	})
}

// Watch passes on changes in a directory until ctx or the step ends. Where it has had to begin again, it says "missed".
func (f Files) Watch(ctx context.Context, at Place, each func(*pb.FileEvent) error) error {
	ready := false
	return receive(ctx, f, at, pb.FileServiceClient.Watch, func(event *pb.FileEvent) (bool, error) {
		if event.GetType() == "ready" && ready {
			event.Type = "missed"
		}
		ready = true
		return false, each(event)
	})
}

// receive opens a stream again at each new execution, unless all of it has come.
func receive[Message any](
	ctx context.Context, f Files, at Place,
	open func(pb.FileServiceClient, context.Context, *pb.Target) (*connect.ServerStreamForClient[Message], error),
	each func(*Message) (whole bool, err error),
) error {
	return f.do(ctx, at, func(sandbox *router.Target, target *pb.Target) error {
		if err := sandbox.Recheck(ctx); err != nil {
			return err
		}
		return sandbox.Do(ctx, router.Repeatable, func(ctx context.Context, link router.Link) error {
			stream, err := open(link.Files(), ctx, target)
			if err != nil {
				return err
			}
			defer stream.Close()
			whole := false
			for stream.Receive() {
				sandbox.Begun()
				if whole, err = each(stream.Msg()); err != nil {
					return err
				}
			}
			if whole {
				return nil
			}
			return stream.Err()
		})
	})
}
