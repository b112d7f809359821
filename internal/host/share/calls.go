//go:build linux

package share

import (
	"cmp"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

func (s *Server) onPlace(at place, call *pb.ShareCall, answer *pb.ShareAnswer) error {
	switch op := call.GetOp(); op {
	case pb.ShareOp_SHARE_OP_STAT:
		return nil
	case pb.ShareOp_SHARE_OP_READ_LINK:
		n, err := unix.Readlinkat(at.dir, at.name, s.buffer)
		answer.Data = s.buffer[:max(n, 0)]
		return err
	case pb.ShareOp_SHARE_OP_MAKE:
		return at.make(call.GetMode(), string(call.GetOther()))
	case pb.ShareOp_SHARE_OP_CHANGE:
		return at.change(call)
	case pb.ShareOp_SHARE_OP_REMOVE:
		if call.GetMode() == unix.S_IFDIR {
			return unix.Unlinkat(at.dir, at.name, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(at.dir, at.name, 0)
	case pb.ShareOp_SHARE_OP_LINK, pb.ShareOp_SHARE_OP_RENAME:
		other, err := s.locate(call.GetOther())
		if err != nil {
			return err
		}
		defer other.close()
		if op == pb.ShareOp_SHARE_OP_LINK {
			return unix.Linkat(other.dir, other.name, at.dir, at.name, 0)
		}
		if call.GetFlags()&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
			return unix.EINVAL
		}
		return unix.Renameat2(at.dir, at.name, other.dir, other.name, uint(call.GetFlags()))
	}
	fd, err := at.open(unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return s.use(fd, call, answer)
}

func (p place) make(mode uint32, target string) error {
	switch kind := mode & unix.S_IFMT; kind {
	case unix.S_IFDIR:
		return unix.Mkdirat(p.dir, p.name, permitted(mode, kind))
	case unix.S_IFLNK:
		return unix.Symlinkat(target, p.dir, p.name)
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
		return unix.Mknodat(p.dir, p.name, kind|permitted(mode, kind), 0)
	}
	return unix.EPERM
}

func (p place) change(call *pb.ShareCall) error {
	status, err := p.stat()
	if err == nil && call.Mode != nil {
		mode := permitted(call.GetMode(), status.Mode)
		// Before Linux 6.6 a link can only be looked for beforehand.
		if err = unix.Fchmodat(p.dir, p.name, mode, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.EOPNOTSUPP) && status.Mode&unix.S_IFMT != unix.S_IFLNK {
			err = unix.Fchmodat(p.dir, p.name, mode, 0)
		}
	}
	if err == nil && call.Size != nil {
		var fd int
		if fd, err = p.open(unix.O_WRONLY, 0); err == nil {
			err = cmp.Or(unix.Ftruncate(fd, call.GetSize()), unix.Close(fd))
		}
	}
	return cmp.Or(err, setTimes(p, unix.AT_SYMLINK_NOFOLLOW, call))
}

func setTimes(at place, flags int, call *pb.ShareCall) error {
	if call.Accessed == nil && call.Modified == nil {
		return nil
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_OMIT}}
	for i, given := range []*int64{call.Accessed, call.Modified} {
		if given != nil {
			times[i] = unix.NsecToTimespec(*given)
		}
	}
	return unix.UtimesNanoAt(at.dir, at.name, times, flags)
}

func (s *Server) onFile(call *pb.ShareCall, answer *pb.ShareAnswer) error {
	fd, err := s.file(call)
	if err == nil {
		err = s.use(fd, call, answer)
	}
	if err != nil {
		return err
	}
	var status unix.Stat_t
	err = unix.Fstat(fd, &status)
	answer.Stat = s.describe(status)
	return err
}

func (s *Server) use(fd int, call *pb.ShareCall, answer *pb.ShareAnswer) (err error) {
	n := 0
	switch call.GetOp() {
	case pb.ShareOp_SHARE_OP_STAT, pb.ShareOp_SHARE_OP_OPEN:
	case pb.ShareOp_SHARE_OP_READ:
		n, err = unix.Pread(fd, s.buffer[:min(max(call.GetSize(), 0), int64(len(s.buffer)))], call.GetOffset())
	case pb.ShareOp_SHARE_OP_WRITE:
		for written, done := 0, 0; err == nil && written < len(call.GetData()); written += done {
			done, err = unix.Pwrite(fd, call.GetData()[written:], call.GetOffset()+int64(written))
		}
	case pb.ShareOp_SHARE_OP_LIST:
		if _, err = unix.Seek(fd, call.GetOffset(), io.SeekStart); err == nil {
			n, err = unix.Getdents(fd, s.buffer)
		}
	case pb.ShareOp_SHARE_OP_SYNC:
		err = unix.Fsync(fd)
	case pb.ShareOp_SHARE_OP_SPACE:
		var space unix.Statfs_t
		err = unix.Fstatfs(fd, &space)
		answer.TotalBytes, answer.FreeBytes = space.Blocks*uint64(space.Bsize), space.Bavail*uint64(space.Bsize)
	case pb.ShareOp_SHARE_OP_CHANGE:
		if call.Mode != nil {
			err = unix.Fchmod(fd, permitted(call.GetMode(), unix.S_IFREG))
		}
		if err == nil && call.Size != nil {
			err = unix.Ftruncate(fd, call.GetSize())
		}
		err = cmp.Or(err, setTimes(place{fd, ""}, unix.AT_EMPTY_PATH, call))
	default:
		err = unix.ENOSYS
	}
	answer.Data = s.buffer[:max(n, 0)]
	return err
}

// file opens a handle that is not open: a new one, or one from before a restore.
func (s *Server) file(call *pb.ShareCall) (int, error) {
	if fd, isOpen := s.open[call.GetHandle()]; isOpen {
		return fd, nil
	}
	at, err := s.locate(call.GetPath())
	if err != nil {
		return 0, err
	}
	defer at.close()
	flags := int(call.GetFlags()) & (unix.O_ACCMODE | unix.O_EXCL | unix.O_TRUNC)
	if call.GetOp() == pb.ShareOp_SHARE_OP_OPEN && call.Mode != nil {
		flags |= unix.O_CREAT
	}
	fd, err := at.open(flags, permitted(call.GetMode(), unix.S_IFREG))
	if err != nil {
		return 0, err
	}
	var status unix.Stat_t
	if unix.Fstat(fd, &status) != nil || !isOrdinary(status) || call.GetInode() != 0 && call.GetInode() != status.Ino {
		unix.Close(fd)
		return 0, unix.ESTALE
	}
	for handle := range s.open {
		if len(s.open) < maxOpen {
			break
		}
		s.close(handle)
	}
	s.open[call.GetHandle()] = fd
	return fd, nil
}

func (s *Server) close(handle uint64) {
	if fd, isOpen := s.open[handle]; isOpen {
		unix.Close(fd)
		delete(s.open, handle)
	}
}
