package browser

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Limits on what is copied between the sandbox and the browser.
const (
	MaxDownloadBytes = 256 << 20
	MaxUploadBytes   = 32 << 20
	maxUploadFiles   = 64
)

var errTooLarge = errors.New("too large")

// writeFile leaves no file unless it has all of the content.
func writeFile(ctx context.Context, files pb.FileServiceClient, to *pb.Target, content io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := files.Write(ctx)
	if err != nil {
		return err
	}
	buffer := make([]byte, 256<<10)
	for last := false; !last; to = nil {
		n, err := content.Read(buffer)
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return err
		}
		if stream.Send(&pb.WriteRequest{Target: to, Data: buffer[:n], Last: last}) != nil {
			break // the answer says why
		}
	}
	_, err = stream.CloseAndReceive()
	return err
}

// A fileReader fails once it has read more than is left.
type fileReader struct {
	chunks *connect.ServerStreamForClient[pb.FileChunk]
	unread []byte
	left   *int
}

func (r *fileReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if !r.chunks.Receive() {
			return 0, cmp.Or(r.chunks.Err(), io.EOF)
		}
		r.unread = r.chunks.Msg().GetData()
		if *r.left -= len(r.unread); *r.left < 0 {
			return 0, errTooLarge
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func copyFile(ctx context.Context, from pb.FileServiceClient, source string, to pb.FileServiceClient, destination string, left *int) error {
	ctx, cancel := context.WithCancel(ctx)
	chunks, err := from.Read(ctx, &pb.Target{Path: source})
	if err == nil {
		defer chunks.Close()
		err = writeFile(ctx, to, &pb.Target{Path: destination}, &fileReader{chunks: chunks, left: left})
	}
	cancel()
	return err
}

// stageUpload copies files that the step can read to the browser. Where they may be sent is checked as they leave.
func (cl *client) stageUpload(c command, granted *grant, page string) attempt {
	a, names, left := granted.tryOnPage(capability.Upload, page), param[[]string](c, "files"), MaxUploadBytes
	switch {
	case len(names) == 0:
		return attempt{}
	case !granted.has(capability.Upload):
		return a
	case len(names) > maxUploadFiles:
		a.denial = overLimit(maxUploadFiles, "files in an upload")
		return a
	}
	a.denial = nil
	for i, name := range names {
		names[i] = path.Join(transfers, rand.Text(), path.Base(path.Clean("/"+name)))
		err := copyFile(cl.life, cl.around.Sandbox.Files(cl.holder.step), name, cl.around.Annex.Files(cl.name), names[i], &left)
		switch {
		case err == nil:
			continue
		case errors.Is(err, errTooLarge):
			a.denial = overLimit(MaxUploadBytes, "bytes in an upload")
		case path.IsAbs(name) && capability.AccessTo(granted.authority.Files(), path.Clean(name)) == capability.AccessNone:
			a.denial = lacksFiles(capability.Read, name, fmt.Sprintf("the step cannot read %.200q", name))
		default:
			a.denial = refuse("%.200q cannot be uploaded: %v", name, err)
		}
		return a
	}
	c.params["files"] = encode(names)
	return a
}

func lacksFiles(mode capability.Mode, mount, reason string) *capability.Denial {
	denial := &capability.Denial{Code: capability.CodeNotGranted, Reason: reason}
	if needs, err := (capability.Capability{Type: capability.FS, Mount: mount, Mode: mode}).Canonical(); err == nil {
		denial.Needs = &needs
	}
	return denial
}
