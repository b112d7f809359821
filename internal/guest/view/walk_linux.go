package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrSymlink means that a path leads through a symbolic link, which another step could have planted.
var ErrSymlink = errors.New("is a symbolic link; name the path that it points to")

// Handle is an O_PATH descriptor.
type Handle struct {
	FD  int
	Dir bool
}

// Close releases the descriptor.
func (h Handle) Close() { unix.Close(h.FD) }

// Open walks to an absolute path without following any link.
func Open(name string) (Handle, error) { return walk(name, nil) }

// MakeDirs is Open, but makes the directories that are missing, for the given owner.
func MakeDirs(name string, owner int) (Handle, error) {
	return walk(name, func(parent int, child string) error {
		if err := unix.Mkdirat(parent, child, 0o755); err != nil {
			return err
		}
		return unix.Fchownat(parent, child, owner, owner, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func walk(name string, makeMissing func(parent int, child string) error) (Handle, error) {
	children := strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	if len(children) == 0 {
		children = []string{""}
	}
	// The root is no link, so it need not be opened by itself.
	children[0] = "/" + children[0]
	at, reached := Handle{FD: unix.AT_FDCWD}, "/"
	for _, child := range children {
		reached = path.Join(reached, child)
		next, err := openChild(at.FD, child)
		if errors.Is(err, unix.ENOENT) && makeMissing != nil {
			if err = makeMissing(at.FD, child); err == nil || errors.Is(err, unix.EEXIST) {
				next, err = openChild(at.FD, child)
			}
		}
		if at.FD != unix.AT_FDCWD {
			at.Close()
		}
		if errors.Is(err, ErrSymlink) {
			return Handle{}, fmt.Errorf("%s %w", reached, err)
		}
		if err != nil {
			return Handle{}, &os.PathError{Op: "open", Path: reached, Err: err}
		}
		at = next
	}
	return at, nil
}

// openChild asks for a directory first, which most are, since that takes one call. No link passes for one.
func openChild(parent int, child string) (Handle, error) {
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(parent, child, flags|unix.O_DIRECTORY, 0)
	if err == nil || errors.Is(err, unix.ENOENT) {
		return Handle{FD: fd, Dir: true}, err
	}
	if fd, err = unix.Openat(parent, child, flags, 0); err != nil {
		return Handle{}, err
	}
	var info unix.Stat_t
	if err = unix.Fstat(fd, &info); err == nil && info.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = ErrSymlink
	}
	if err != nil {
		unix.Close(fd)
		return Handle{}, err
	}
	return Handle{FD: fd, Dir: info.Mode&unix.S_IFMT == unix.S_IFDIR}, nil
}
