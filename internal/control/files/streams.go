package files

import (
	"bytes"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const chunkSize = 256 << 10

// Read passes on a file's content piece by piece. There is at least one piece, which may be empty.
func (f Files) Read(ctx context.Context, at Place, each func([]byte) error) error {
	return receive(ctx, f, at, pb.FileServiceClient.Read, func(chunk *pb.FileChunk) error { return each(chunk.GetData()) })
}

// Watch passes on changes in a directory until ctx or the step ends.
func (f Files) Watch(ctx context.Context, at Place, each func(*pb.FileEvent) error) error {
	return receive(ctx, f, at, pb.FileServiceClient.Watch, each)
}

func receive[Message any](
	ctx context.Context, f Files, at Place,
	open func(pb.FileServiceClient, context.Context, *pb.Target) (*connect.ServerStreamForClient[Message], error), each func(*Message) error,
) error {
	return f.do(ctx, at, func(files pb.FileServiceClient, target *pb.Target) error {
		stream, err := open(files, ctx, target)
		if err != nil {
			return err
		}
		defer stream.Close()
		for stream.Receive() {
			if err := each(stream.Msg()); err != nil {
				return err
			}
		}
		return stream.Err()
	})
}

// Write makes or replaces a file. If content breaks off, the old file stays.
func (f Files) Write(ctx context.Context, at Place, mode uint32, content io.Reader) (info *pb.FileInfo, err error) {
	err = f.do(ctx, at, func(files pb.FileServiceClient, target *pb.Target) error {
		stream, err := files.Write(ctx)
		if err != nil {
			return err
		}
		readErr := send(stream, &pb.WriteRequest{Target: target, Mode: mode}, content)
		if info, err = stream.CloseAndReceive(); readErr != nil {
			return fault.New(fault.Invalid, "the upload broke off: %v", readErr)
		}
		return err
	})
	return info, err
}

// send stops early if the guest has answered, which CloseAndReceive then tells of.
func send(stream *connect.ClientStreamForClientSimple[pb.WriteRequest, pb.FileInfo], message *pb.WriteRequest, content io.Reader) error {
	for buffer := new(bytes.Buffer); ; message = new(pb.WriteRequest) {
		buffer.Reset()
		_, err := io.CopyN(buffer, content, chunkSize)
		if message.Data, message.Last = buffer.Bytes(), errors.Is(err, io.EOF); err != nil && !message.GetLast() {
			return err
		}
		if stream.Send(message) != nil || message.GetLast() {
			return nil //nolint:nilerr // see above
		}
	}
}
