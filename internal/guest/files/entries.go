//go:build linux

package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const maxListed = 10_000

// Stat describes a path. A link at its end is described, not followed.
func (s Service) Stat(ctx context.Context, target *pb.Target) (info *pb.FileInfo, err error) {
	err = s.visit(ctx, target, func(v visitor) error {
		resolved, base, err := v.approach(target.GetPath(), intent{})
		if err == nil {
			info, err = v.detailer(target).describe(resolved, base)
		}
		return err
	})
	return info, err
}

// List describes a directory's entries, by name.
func (s Service) List(ctx context.Context, target *pb.Target) (*pb.ListResponse, error) {
	list := &pb.ListResponse{}
	return list, s.visit(ctx, target, func(v visitor) error {
		resolved, err := v.check(target.GetPath(), intent{followLast: true})
		if err != nil {
			return err
		}
		names, err := v.readNames(resolved, maxListed+1)
		if err != nil {
			return err
		}
		size, details := 0, v.detailer(target)
		for _, name := range names {
			info, err := details.describe(path.Join(resolved, name), name)
			if err != nil {
				continue // it has just been removed
			}
			if size += proto.Size(info) + 8; size > layout.MaxMessage-64 || len(list.Entries) == maxListed {
				list.Truncated = true
				break
			}
			list.Entries = append(list.Entries, info)
		}
		return nil
	})
}

// readNames enters a directory, and returns up to limit of its names.
func (v visitor) readNames(resolved string, limit int) ([]string, error) {
	if err := v.enter(resolved, false); err != nil {
		return nil, err
	}
	dir, err := os.Open(".")
	if err != nil {
		return nil, named("list", resolved, err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, named("list", resolved, err)
}

// MakeDirectory makes a directory with its parents. One that exists is no error.
func (s Service) MakeDirectory(ctx context.Context, target *pb.Target) (info *pb.FileInfo, err error) {
	err = s.visit(ctx, target, func(v visitor) error {
		resolved, err := v.check(target.GetPath(), intent{write: true, followLast: true, makeParents: true})
		if err == nil {
			err = v.enter(resolved, true)
		}
		if err == nil {
			info, err = v.detailer(target).describe(resolved, ".")
		}
		return err
	})
	return info, err
}

// Move renames within one granted directory.
func (s Service) Move(ctx context.Context, request *pb.MoveRequest) (info *pb.FileInfo, err error) {
	err = s.visit(ctx, request.GetFrom(), func(v visitor) error {
		from, err := v.check(request.GetFrom().GetPath(), intent{write: true})
		if err != nil {
			return err
		}
		fromDir, err := view.Open(path.Dir(from))
		if err != nil {
			return err
		}
		defer fromDir.Close()
		to, base, err := v.approach(request.GetTo(), intent{write: true, makeParents: true})
		if err != nil {
			return err
		}
		if err := unix.Renameat(fromDir.FD, path.Base(from), unix.AT_FDCWD, base); err != nil {
			return &os.LinkError{Op: "move", Old: from, New: to, Err: err}
		}
		info, err = v.detailer(request.GetFrom()).describe(to, base)
		return err
	})
	return info, err
}

// Remove removes a file, a link or an empty directory; with Recursive, any directory.
func (s Service) Remove(ctx context.Context, target *pb.Target) (*pb.RemoveResponse, error) {
	return &pb.RemoveResponse{}, s.visit(ctx, target, func(v visitor) error {
		resolved, base, err := v.approach(target.GetPath(), intent{write: true})
		if err != nil {
			return err
		}
		parent, err := os.OpenRoot(".")
		if err == nil {
			defer parent.Close()
			err = v.remove(parent, base, target.GetRecursive())
		}
		return named("remove", resolved, err)
	})
}

// remove stops when the step ends, which os.RemoveAll would not.
func (v visitor) remove(parent *os.Root, name string, recursive bool) error {
	if err := v.ctx.Err(); err != nil {
		return err
	}
	if err := parent.Remove(name); !recursive || !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	for i := 0; i < len(entries) && err == nil; i++ {
		err = v.remove(dir, entries[i].Name(), true)
	}
	if err != nil {
		return err
	}
	return parent.Remove(name)
}
