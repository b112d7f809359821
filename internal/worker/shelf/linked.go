//go:build linux

package shelf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Linked is the control plane's own directory of snapshots, on the worker's file system. Parts are linked, not copied.
type Linked string

// Put implements Shelf.
func (l Linked) Put(ctx context.Context, snapshot, part string, file *os.File, _ int64) error {
	dir := filepath.Join(string(l), snapshot)
	name := filepath.Join(dir, part)
	// A snapshot whose caller has gone may have been collected already.
	if err := cmp.Or(file.Chmod(0o444), file.Sync(), ctx.Err()); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.RemoveAll(name)); err != nil {
		return err
	}
	// The descriptor names the file that was hashed, whatever a host has since done to its directory.
	if err := unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return os.NewSyscallError("link", err)
	}
	return errors.Join(durable.SyncDirectory(dir), durable.SyncDirectory(string(l)))
}

// Get implements Shelf.
func (l Linked) Get(_ context.Context, snapshot string, part *pb.Part, to string) error {
	return os.Link(filepath.Join(string(l), snapshot, part.GetName()), to)
}
