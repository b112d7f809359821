//go:build linux

// Package share serves a virtual machine the files of this one. A server trusts no call: it is to run without privileges,
// in a root that has only what the guest may see, mounted read-only where the guest may not write.
package share

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// maxOpen bounds the files that are kept open. One that is closed for this is opened again by its path.
const maxOpen = 4000

// Server answers one guest, one call at a time.
type Server struct {
	root   int
	user   uint32
	open   map[uint64]int
	buffer []byte
}

// NewServer serves what lies below a directory.
func NewServer(root string) (*Server, error) {
	fd, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return &Server{root: fd, user: uint32(os.Geteuid()), open: map[uint64]int{}, buffer: make([]byte, vmlink.MaxData)}, err
}

// Serve returns when the connection ends. Files stay open for the next.
func (s *Server) Serve(conn io.ReadWriteCloser) {
	link := vmlink.New(conn)
	defer link.Close()
	for {
		call, answer := &pb.ShareCall{}, &pb.ShareAnswer{}
		if link.Receive(call) != nil {
			return
		}
		if err := s.answer(call, answer); err != nil {
			errno := unix.EIO
			errors.As(err, &errno)
			answer = &pb.ShareAnswer{Errno: uint32(errno)}
		}
		if link.Send(answer) != nil {
			return
		}
	}
}

func (s *Server) answer(call *pb.ShareCall, answer *pb.ShareAnswer) error {
	if call.GetOp() == pb.ShareOp_SHARE_OP_CLOSE {
		s.close(call.GetHandle())
		return nil
	}
	if call.GetHandle() != 0 {
		return s.onFile(call, answer)
	}
	at, err := s.locate(call.GetPath())
	if err != nil {
		return err
	}
	defer at.close()
	if err := s.onPlace(at, call, answer); err != nil || call.GetOp() == pb.ShareOp_SHARE_OP_REMOVE || call.GetOp() == pb.ShareOp_SHARE_OP_RENAME {
		return err
	}
	status, err := at.stat()
	answer.Stat = s.describe(status)
	return err
}

func (s *Server) describe(status unix.Stat_t) *pb.ShareStat {
	return &pb.ShareStat{
		Inode: status.Ino, Mode: status.Mode, Links: uint32(status.Nlink), Size: status.Size, Own: status.Uid == s.user,
		Accessed: status.Atim.Nano(), Modified: status.Mtim.Nano(), Changed: status.Ctim.Nano(),
	}
}

// place is a name in a directory.
type place struct {
	dir  int
	name string
}

// locate follows no link. The guest's kernel has followed those that it may, so one that is met here was planted since.
func (s *Server) locate(name []byte) (place, error) {
	dir, base := path.Split(string(name))
	if base == "" || base == "." || base == ".." || bytes.IndexByte(name, 0) >= 0 {
		return place{}, unix.EINVAL
	}
	fd, err := unix.Openat2(s.root, dir+".", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	return place{fd, base}, err
}

func (p place) close() { unix.Close(p.dir) }

func (p place) stat() (status unix.Stat_t, err error) {
	return status, unix.Fstatat(p.dir, p.name, &status, unix.AT_SYMLINK_NOFOLLOW)
}

// open opens only files and directories, since opening a device or a pipe can act on the machine.
func (p place) open(flags int, mode uint32) (int, error) {
	if status, err := p.stat(); err == nil && !isOrdinary(status) {
		return 0, unix.EPERM
	}
	return unix.Openat(p.dir, p.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
}

func isOrdinary(status unix.Stat_t) bool {
	return status.Mode&unix.S_IFMT == unix.S_IFREG || status.Mode&unix.S_IFMT == unix.S_IFDIR
}

// permitted keeps a guest from leaving a set-user-ID program on the machine.
func permitted(mode, kind uint32) uint32 {
	if kind&unix.S_IFMT == unix.S_IFDIR {
		return mode & 0o7777
	}
	return mode & 0o1777
}
