//go:build linux

// Package share shows a virtual machine the files of its host's machine, through FUSE.
// All of the state is here, so it is in a snapshot, and any host can serve the calls that follow.
package share

import (
	"io"
	"log"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// Client makes one call at a time.
type Client struct {
	handles atomic.Uint64

	// mu is held through a call, and for as long as there is no link.
	mu   sync.Mutex
	link *vmlink.Link
}

// NewClient returns one that is detached.
func NewClient() *Client {
	c := &Client{}
	c.mu.Lock()
	return c
}

// Attach lets calls go on.
func (c *Client) Attach(conn io.ReadWriteCloser) {
	c.link = vmlink.New(conn)
	c.mu.Unlock()
}

// Detach waits for the call that is under way. Later ones wait for Attach.
func (c *Client) Detach() {
	c.mu.Lock()
	c.link.Close()
}

func (c *Client) call(call *pb.ShareCall) (*pb.ShareAnswer, syscall.Errno) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := &pb.ShareAnswer{}
	if c.link.Send(call) != nil || c.link.Receive(answer) != nil {
		return nil, syscall.EIO
	}
	return answer, syscall.Errno(answer.GetErrno())
}

func (c *Client) list(path string) (fs.DirStream, syscall.Errno) {
	var entries []fuse.DirEntry
	for next := uint64(0); ; {
		answer, errno := c.call(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_LIST, Path: []byte(path), Offset: int64(next)})
		if errno != 0 || len(answer.GetData()) == 0 {
			return fs.NewListDirStream(entries), errno
		}
		for data := answer.GetData(); len(data) > 0; {
			var entry fuse.DirEntry
			data = data[entry.Parse(data):]
			next, entry.Off = entry.Off, 0
			entries = append(entries, entry)
		}
	}
}

func (c *Client) readLink(path string) ([]byte, syscall.Errno) {
	answer, errno := c.call(&pb.ShareCall{Op: pb.ShareOp_SHARE_OP_READ_LINK, Path: []byte(path)})
	return answer.GetData(), errno
}

// describe leaves the owner as root, and gives no device a number.
func describe(stat *pb.ShareStat, out *fuse.Attr) {
	const sector, second = 512, 1e9
	split := func(nanoseconds int64) (uint64, uint32) {
		return uint64(max(nanoseconds, 0) / second), uint32(max(nanoseconds, 0) % second)
	}
	out.Mode, out.Nlink, out.Size = stat.GetMode(), stat.GetLinks(), uint64(stat.GetSize())
	out.Blocks, out.Blksize = (out.Size+sector-1)/sector, 64<<10
	out.Atime, out.Atimensec = split(stat.GetAccessed())
	out.Mtime, out.Mtimensec = split(stat.GetModified())
	out.Ctime, out.Ctimensec = split(stat.GetChanged())
}

func kindOf(stat *pb.ShareStat) uint32 { return stat.GetMode() & syscall.S_IFMT }

// mount serves until the mount is gone. The kernel checks permissions.
func mount(at string, root fs.InodeEmbedder, options fs.Options) error {
	options.Name, options.DirectMountStrict, options.AllowOther, options.Options = "writ", true, true, append(options.Options, "default_permissions")
	options.MaxWrite, options.DisableReadDirPlus, options.DisableSplice = vmlink.MaxData, true, true
	options.NullPermissions, options.FirstAutomaticIno, options.RootStableAttr = true, 2, &fs.StableAttr{Ino: 1}
	options.MountOptions.Logger = log.New(io.Discard, "", 0)
	_, err := fs.Mount(at, root, &options)
	return err
}
