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
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	children := strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	if len(children) == 0 {
		children = []string{""}
	}
	// The root is no link, so it need not be opened by itself.
	children[0] = "/" + children[0]
	at, reached, info := unix.AT_FDCWD, "/", unix.Stat_t{}
	for _, child := range children {
		reached = path.Join(reached, child)
		next, err := unix.Openat(at, child, flags, 0)
		if errors.Is(err, unix.ENOENT) && makeMissing != nil {
			if err = makeMissing(at, child); err == nil || errors.Is(err, unix.EEXIST) {
				next, err = unix.Openat(at, child, flags, 0)
			}
		}
		if at != unix.AT_FDCWD {
			unix.Close(at)
		}
		if err != nil {
			return Handle{}, &os.PathError{Op: "open", Path: reached, Err: err}
		}
		at = next
		if err = unix.Fstat(at, &info); err == nil && info.Mode&unix.S_IFMT == unix.S_IFLNK {
			err = fmt.Errorf("%s %w", reached, ErrSymlink)
		}
		if err != nil {
			unix.Close(at)
			return Handle{}, err
		}
	}
	return Handle{FD: at, Dir: info.Mode&unix.S_IFMT == unix.S_IFDIR}, nil
}
