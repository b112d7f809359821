//go:build linux

package share

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// Base is a file of the default template. It lies under an overlay, which takes no change from below,
// so it stays as it was first seen. What the machine has changed since then cannot be read.
type Base struct {
	fs.Inode
	client *Client
	path   string
	stat   *pb.ShareStat
	handle uint64
	isRead atomic.Bool
}

// MountBase returns the template's root.
func (c *Client) MountBase(at string) (*Base, error) {
	answer, errno := c.call(&pb.ShareCall{Path: []byte(vmlink.SharedBase)})
	if errno != 0 {
		return nil, errno
	}
	root, forever := &Base{client: c, path: vmlink.SharedBase, stat: answer.GetStat()}, 100*365*24*time.Hour
	return root, mount(at, root, fs.Options{
		EntryTimeout: &forever, AttrTimeout: &forever, NegativeTimeout: &forever,
		MountOptions: fuse.MountOptions{DisableXAttrs: true, EnableSymlinkCaching: true, DirectMountFlags: syscall.MS_RDONLY | syscall.MS_NODEV},
	})
}

// Verify fails if a file has changed whose pages the guest may hold.
func (b *Base) Verify() error {
	if b.isRead.Load() {
		if answer, _ := b.client.call(&pb.ShareCall{Path: []byte(b.path)}); !b.is(answer.GetStat()) {
			return fmt.Errorf("the machine's %q has changed since the snapshot; start from its files instead, with from_files", strings.TrimPrefix(b.path, vmlink.SharedBase))
		}
	}
	for _, child := range b.Children() {
		if err := child.Operations().(*Base).Verify(); err != nil {
			return err
		}
	}
	return nil
}

func (b *Base) is(now *pb.ShareStat) bool {
	return now != nil && now.GetSize() == b.stat.GetSize() && now.GetModified() == b.stat.GetModified()
}

// Lookup implements fs.NodeLookuper.
func (b *Base) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	child := b.GetChild(name)
	if child == nil {
		found := &Base{client: b.client, path: b.path + "/" + name, handle: b.client.handles.Add(1)}
		answer, errno := b.client.call(&pb.ShareCall{Path: []byte(found.path)})
		if errno != 0 {
			return nil, errno
		}
		found.stat = answer.GetStat()
		child = b.NewInode(ctx, found, fs.StableAttr{Mode: kindOf(found.stat)})
	}
	describe(child.Operations().(*Base).stat, &out.Attr)
	return child, 0
}

// Getattr implements fs.NodeGetattrer.
func (b *Base) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	describe(b.stat, &out.Attr)
	return 0
}

// Readdir implements fs.NodeReaddirer.
func (b *Base) Readdir(context.Context) (fs.DirStream, syscall.Errno) { return b.client.list(b.path) }

// Readlink implements fs.NodeReadlinker.
func (b *Base) Readlink(context.Context) ([]byte, syscall.Errno) { return b.client.readLink(b.path) }

// Open tells the kernel to open files without asking, and to keep their pages.
func (*Base) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, 0, syscall.ENOSYS
}

// Flush tells it to close them without asking.
func (*Base) Flush(context.Context, fs.FileHandle) syscall.Errno { return syscall.ENOSYS }

// Read implements fs.NodeReader.
func (b *Base) Read(_ context.Context, _ fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	answer, errno := b.client.call(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_READ, Path: []byte(b.path), Handle: b.handle, Offset: offset, Size: new(int64(len(into)))})
	if b.isRead.Store(true); errno == 0 && !b.is(answer.GetStat()) {
		errno = syscall.ESTALE
	}
	return fuse.ReadResultData(answer.GetData()), errno
}

// OnForget implements fs.NodeOnForgetter.
func (b *Base) OnForget() {
	if b.isRead.Load() {
		go b.client.call(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_CLOSE, Handle: b.handle}) //nolint:errcheck // the server bounds what it keeps open
	}
}
