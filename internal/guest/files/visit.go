//go:build linux

// Package files is the guest's file API. Each call runs on a thread in the
// step's own view, so the kernel enforces; the checks here name the denial.
package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// outOfReach are not files to this API. Its threads share the agent's memory, which /proc would show them.
var outOfReach = []string{"/proc", "/sys", "/dev", layout.StateDir}

// kernelSettings are about no process, and so can be read.
const kernelSettings = "/proc/sys"

// Service is the guest's pb.FileServiceHandler.
type Service struct{ Scopes *scope.Set }

// visitor is a thread in a step's view.
type visitor struct {
	// ctx ends with the call or with the step.
	ctx     context.Context
	plan    view.Plan
	account scope.Account
}

func (s Service) visit(ctx context.Context, target *pb.Target, act func(visitor) error) error {
	within, err := s.Scopes.OfCall(ctx)
	if err != nil {
		return scope.Refusal(err)
	}
	account, err := within.Account(target.GetUser())
	if err != nil {
		return scope.Refusal(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(within.Context(), cancel)()
	err = within.Visit(account, func() error { return act(visitor{ctx, within.Plan, account}) })
	if err != nil && within.Context().Err() != nil {
		err = scope.ErrEnded
	}
	return scope.Refusal(err)
}

// intent is what a call means to do with a path.
type intent struct{ write, followLast, makeParents bool }

// approach resolves and checks a path, and makes its parent the thread's
// directory. Nothing follows a link after that, so a race cannot redirect the call.
func (v visitor) approach(name string, want intent) (resolved, base string, err error) {
	if resolved, err = v.check(name, want); err != nil {
		return "", "", err
	}
	dir, base := path.Split(resolved)
	return resolved, path.Clean(base), v.enter(dir, want.makeParents)
}

func (v visitor) enter(dir string, makeMissing bool) error {
	parent, err := view.Open(dir)
	if makeMissing && errors.Is(err, fs.ErrNotExist) {
		parent, err = view.MakeDirs(dir, v.account.ID)
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	return named("open", dir, unix.Fchdir(parent.FD))
}

func (v visitor) check(name string, want intent) (string, error) {
	if !path.IsAbs(name) {
		name = v.account.Home + "/" + name
	}
	resolved, err := resolve(name, want.followLast)
	if err != nil {
		return "", err
	}
	layer := v.plan.At(resolved)
	denial := &pb.FileDenial{Path: validText(resolved), Write: want.write, Forbidden: layer.Carved}
	switch {
	case !want.write && view.Contains(kernelSettings, resolved) && layer.Source != view.Hidden:
		return resolved, nil
	case isOutOfReach(resolved), want.write && view.Contains(layout.Dir, resolved):
		denial.Forbidden = true
	case layer.Source == view.Hidden, want.write && !layer.Writable:
	case layer.Source == view.Scratch && !want.makeParents && !exists(resolved):
		// The same answer whether or not the sandbox has such a file behind the scratch.
	default:
		return resolved, nil
	}
	refusal := connect.NewError(connect.CodePermissionDenied, errors.New("the step's capabilities do not cover the path"))
	if detail, err := connect.NewErrorDetail(denial); err == nil {
		refusal.AddDetail(detail)
	}
	return "", refusal
}

func isOutOfReach(name string) bool {
	return slices.ContainsFunc(outOfReach, func(dir string) bool { return view.Contains(dir, name) })
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// resolve follows links as far as the path exists. filepath.EvalSymlinks would
// fail where it does not, and a denial must name where a dangling link leads.
func resolve(name string, followLast bool) (string, error) {
	const maxLinks = 40
	resolved, rest := "/", strings.Split(strings.TrimRight(name, "/"), "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || isOutOfReach(next) || (len(rest) == 0 && !followLast) {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", named("resolve", name, unix.ELOOP)
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// named puts the caller's whole path in an error about a relative one.
func named(op, name string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: op, Path: name, Err: errno}
	}
	return err
}

func describe(resolved, relative string) (*pb.FileInfo, error) {
	var status unix.Stat_t
	if err := unix.Lstat(relative, &status); err != nil {
		return nil, named("stat", resolved, err)
	}
	info := &pb.FileInfo{
		Path: validText(resolved), Type: "other", Size: status.Size, Mode: status.Mode &^ unix.S_IFMT,
		Uid: status.Uid, ModifiedUnixNano: status.Mtim.Nano(),
	}
	switch status.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Type = "file"
	case unix.S_IFDIR:
		info.Type = "directory"
	case unix.S_IFLNK:
		link, _ := os.Readlink(relative) // it may have just been replaced
		info.Type, info.Link = "symlink", validText(link)
	}
	return info, nil
}

func validText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
