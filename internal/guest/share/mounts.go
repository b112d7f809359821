//go:build linux

package share

import (
	"context"
	"path"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/writ-sandbox/writ/internal/guest/fence"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// node is a file that the machine may change at any time, so the kernel asks about it at every use.
type node struct {
	fs.Inode
	client *Client
	// last is what the machine had there when it was last looked up.
	last atomic.Pointer[pb.ShareStat]
	// A node that is pinned is always found, since a mount covers it or something below it.
	pinned atomic.Bool
}

// MountMounts shows the machine's mounts, each under its number.
func (c *Client) MountMounts(at string) error { return mount(at, &node{client: c}, fs.Options{}) }

func (n *node) path(names ...string) []byte {
	return []byte(path.Join(append([]string{vmlink.SharedMounts, n.Path(n.Root())}, names...)...))
}

func describeOwned(stat *pb.ShareStat, out *fuse.Attr) {
	if describe(stat, out); stat.GetOwn() {
		out.Uid, out.Gid = layout.UserID, layout.UserID
	}
	if kindOf(stat) != syscall.S_IFDIR {
		out.Mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
}

// enter makes a call that ends with a file under that name. A file that has been replaced is a new node, with pages of its own.
func (n *node) enter(ctx context.Context, name string, call *pb.ShareCall, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	answer, errno := n.client.call(call)
	stat, child := answer.GetStat(), &node{client: n.client}
	if known := n.GetChild(name); known != nil && call.GetOp() == pb.ShareOp_SHARE_OP_STAT {
		old := known.Operations().(*node)
		last := old.last.Load()
		switch sameKind := errno == 0 && kindOf(stat) == kindOf(last); {
		case sameKind && (known.IsDir() || old.pinned.Load() || stat.GetInode() == last.GetInode()):
			child = old
		case old.pinned.Load():
			child, stat, errno = old, last, 0
		}
	}
	if errno != 0 {
		return nil, errno
	}
	describeOwned(stat, &out.Attr)
	if child.last.Swap(stat) != nil {
		return &child.Inode, 0
	}
	return n.NewInode(ctx, child, fs.StableAttr{Mode: kindOf(stat)}), 0
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.enter(ctx, name, &pb.ShareCall{Path: n.path(name)}, out)
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.enter(ctx, name, &pb.ShareCall{Op: pb.ShareOp_SHARE_OP_MAKE, Path: n.path(name), Mode: &mode}, out)
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.Mknod(ctx, name, mode|syscall.S_IFDIR, 0, out)
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.enter(ctx, name, &pb.ShareCall{Op: pb.ShareOp_SHARE_OP_MAKE, Path: n.path(name), Other: []byte(target), Mode: new(uint32(syscall.S_IFLNK))}, out)
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.enter(ctx, name, &pb.ShareCall{Op: pb.ShareOp_SHARE_OP_LINK, Path: n.path(name), Other: target.(*node).path()}, out)
}

func (n *node) do(call *pb.ShareCall) syscall.Errno {
	_, errno := n.client.call(call)
	return errno
}

func (n *node) Unlink(_ context.Context, name string) syscall.Errno {
	return n.do(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_REMOVE, Path: n.path(name)})
}

func (n *node) Rmdir(_ context.Context, name string) syscall.Errno {
	return n.do(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_REMOVE, Path: n.path(name), Mode: new(uint32(syscall.S_IFDIR))})
}

func (n *node) Rename(_ context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	return n.do(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_RENAME, Path: n.path(name), Other: parent.(*node).path(newName), Flags: flags})
}

func (n *node) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	return n.client.list(string(n.path()))
}

func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	return n.client.readLink(string(n.path()))
}

func (n *node) Getattr(_ context.Context, file fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.describe(n.about(file, pb.ShareOp_SHARE_OP_STAT), out)
}

// Setattr passes over a change of owner: all that the guest makes is the user's.
func (n *node) Setattr(_ context.Context, file fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	call := n.about(file, pb.ShareOp_SHARE_OP_CHANGE)
	if mode, isSet := in.GetMode(); isSet {
		call.Mode = &mode
	}
	if size, isSet := in.GetSize(); isSet {
		call.Size = new(int64(size))
	}
	if at, isSet := in.GetATime(); isSet {
		call.Accessed = new(at.UnixNano())
	}
	if at, isSet := in.GetMTime(); isSet {
		call.Modified = new(at.UnixNano())
	}
	return n.describe(call, out)
}

func (n *node) describe(call *pb.ShareCall, out *fuse.AttrOut) syscall.Errno {
	answer, errno := n.client.call(call)
	describeOwned(answer.GetStat(), &out.Attr)
	return errno
}

func (n *node) Getxattr(_ context.Context, name string, _ []byte) (uint32, syscall.Errno) {
	for at := &n.Inode; at != nil && name == fence.PinAttribute; _, at = at.Parent() {
		at.Operations().(*node).pinned.Store(true)
	}
	return 0, syscall.ENOTSUP
}

func (*node) Setxattr(context.Context, string, []byte, uint32) syscall.Errno { return syscall.ENOSYS }

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const block, maxName = 4096, 255
	answer, errno := n.client.call(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_SPACE, Path: n.path()})
	free := answer.GetFreeBytes() / block
	*out = fuse.StatfsOut{Blocks: answer.GetTotalBytes() / block, Bfree: free, Bavail: free, Bsize: block, Frsize: block, NameLen: maxName}
	return errno
}
