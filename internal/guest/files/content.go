//go:build linux

package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const chunkSize = 256 << 10

// An upload's file has one of these in its name until it is whole, by which a watch knows it.
const (
	newFilePrefix     = ".writ-new-"
	replacementPrefix = ".writ-replacement-"
)

// Read streams a regular file.
func (s Service) Read(ctx context.Context, target *pb.Target, stream *connect.ServerStream[pb.FileChunk]) error {
	return s.visit(ctx, target, func(v visitor) error {
		resolved, base, err := v.approach(target.GetPath(), intent{followLast: true})
		if err != nil {
			return err
		}
		file, status, err := openRegular(resolved, base, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := describe(resolved, base)
		if err != nil {
			return err
		}
		if _, err := file.Seek(target.GetOffset(), io.SeekStart); err != nil {
			return named("read", resolved, err)
		}
		const page = 4096 // the kernel's own files have content, and no size
		chunk, buffer := &pb.FileChunk{Info: info}, make([]byte, min(status.Size()+page, chunkSize))
		for v.ctx.Err() == nil {
			n, err := io.ReadFull(file, buffer)
			last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
			if err != nil && !last {
				return named("read", resolved, err)
			}
			if chunk.Data, chunk.Last = buffer[:n], last; chunk.Info != nil && last {
				info.Size = max(info.GetSize(), int64(n))
			}
			if err := stream.Send(chunk); err != nil || last {
				return err
			}
			chunk.Info = nil
		}
		return v.ctx.Err()
	})
}

// openRegular does not wait on a FIFO, or follow a link that has just appeared.
func openRegular(resolved, base string, mode int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(base, mode|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, named("open", resolved, err)
	}
	status, err := file.Stat()
	if err != nil || !status.Mode().IsRegular() {
		file.Close()
		return nil, nil, cmp.Or(err, fmt.Errorf("%s is not a regular file", resolved))
	}
	return file, status, nil
}

// Write makes or replaces a file. An upload that breaks off leaves the old content in place.
func (s Service) Write(ctx context.Context, stream *connect.ClientStream[pb.WriteRequest]) (info *pb.FileInfo, err error) {
	if !stream.Receive() {
		return nil, cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
	}
	target := stream.Msg().GetTarget()
	err = s.visit(ctx, target, func(v visitor) error {
		resolved, base, err := v.approach(target.GetPath(), intent{write: true, followLast: true, makeParents: true})
		if err != nil {
			return err
		}
		if err := v.replace(resolved, base, stream); err != nil {
			return named("write", resolved, err)
		}
		info, err = v.detailer(target).describe(resolved, base)
		return err
	})
	return info, err
}

func (v visitor) replace(resolved, base string, stream *connect.ClientStream[pb.WriteRequest]) error {
	mode := fs.FileMode(0o644)
	old, status, err := openRegular(resolved, base, os.O_WRONLY)
	switch {
	case err == nil:
		defer old.Close()
		mode = status.Mode()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	mode = cmp.Or(fs.FileMode(stream.Msg().GetMode()), mode).Perm()

	// A file that is granted by name is a mount point, which no rename can replace.
	if old != nil && v.plan.At(resolved).Path == resolved {
		return v.overwrite(old, stream)
	}
	partial, attributes := newFilePrefix+rand.Text(), stream.Msg().GetAttributes()
	if old != nil {
		partial = replacementPrefix + rand.Text()
	}
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(v.receive(file, stream), setAttributes(file, attributes), file.Chmod(mode), file.Close())
	if err == nil {
		err = unix.Rename(partial, base)
	}
	if err != nil {
		os.Remove(partial)
	}
	return err
}

// overwrite touches the file only once all of the new content has arrived.
func (v visitor) overwrite(file *os.File, stream *connect.ClientStream[pb.WriteRequest]) (err error) {
	// Another goroutine is another thread, which is outside the step's view.
	var whole *os.File
	var outside sync.WaitGroup
	outside.Go(func() {
		if whole, err = os.CreateTemp(layout.StateDir, "upload"); err == nil {
			err = os.Remove(whole.Name())
		}
	})
	outside.Wait()
	defer whole.Close()
	if err == nil {
		err = v.receive(whole, stream)
	}
	if err == nil {
		err = file.Truncate(0)
	}
	if err == nil {
		_, err = io.Copy(file, io.NewSectionReader(whole, 0, math.MaxInt64))
	}
	return err
}

func (v visitor) receive(file *os.File, stream *connect.ClientStream[pb.WriteRequest]) error {
	for v.ctx.Err() == nil {
		if _, err := file.Write(stream.Msg().GetData()); err != nil || stream.Msg().GetLast() {
			return err
		}
		// A caller that stalls must not keep a file open past its step's end, which waits for that.
		received := make(chan bool, 1)
		go func() { received <- stream.Receive() }()
		select {
		case more := <-received:
			if !more {
				return cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
			}
		case <-v.ctx.Done():
		}
	}
	return v.ctx.Err()
}
