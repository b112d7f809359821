//go:build linux

package share

import (
	"context"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// openFile has what a new server needs to open it again.
type openFile struct {
	handle, inode uint64
	flags         uint32
}

func (n *node) newFile(flags uint32) *openFile {
	return &openFile{handle: n.client.handles.Add(1), flags: flags & syscall.O_ACCMODE}
}

// about begins a call on the node, through its file if it is open.
func (n *node) about(file fs.FileHandle, op pb.ShareOp) *pb.ShareCall {
	call := &pb.ShareCall{Op: op, Path: n.path()}
	if open, isOpen := file.(*openFile); isOpen {
		call.Handle, call.Inode, call.Flags = open.handle, open.inode, open.flags
	}
	return call
}

func (n *node) Open(_ context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	file := n.newFile(flags)
	answer, errno := n.client.call(n.about(file, pb.ShareOp_SHARE_OP_OPEN))
	file.inode = answer.GetStat().GetInode()
	return file, 0, errno
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	file := n.newFile(flags)
	child, errno := n.enter(ctx, name, &pb.ShareCall{
		Op: pb.ShareOp_SHARE_OP_OPEN, Path: n.path(name), Handle: file.handle, Flags: file.flags | flags&(syscall.O_EXCL|syscall.O_TRUNC), Mode: &mode,
	}, out)
	if errno == 0 {
		file.inode = child.Operations().(*node).last.Load().GetInode()
	}
	return child, file, 0, errno
}

func (n *node) Read(_ context.Context, file fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	call := n.about(file, pb.ShareOp_SHARE_OP_READ)
	call.Offset, call.Size = offset, new(int64(len(into)))
	answer, errno := n.client.call(call)
	return fuse.ReadResultData(answer.GetData()), errno
}

func (n *node) Write(_ context.Context, file fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	call := n.about(file, pb.ShareOp_SHARE_OP_WRITE)
	call.Offset, call.Data = offset, data
	return uint32(len(data)), n.do(call)
}

func (n *node) Fsync(_ context.Context, file fs.FileHandle, _ uint32) syscall.Errno {
	return n.do(n.about(file, pb.ShareOp_SHARE_OP_SYNC))
}

func (n *node) Release(_ context.Context, file fs.FileHandle) syscall.Errno {
	return n.do(n.about(file, pb.ShareOp_SHARE_OP_CLOSE))
}
