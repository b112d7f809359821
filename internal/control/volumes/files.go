package volumes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const maxListed = 10_000

// Files is one volume's. Sandboxes write there, so no name is followed out of it, and nothing but a regular file is read.
type Files struct{ root *os.Root }

// Attributes are those that a caller sets. Owners are as a sandbox sees them.
type Attributes struct {
	UID  *uint32 `json:"uid"`
	GID  *uint32 `json:"gid"`
	Mode *uint32 `json:"mode"`
}

// Entry describes a path. Only the time of its last change is kept, which stands for all three.
type Entry struct {
	Name     string    `json:"name"`
	Path     string    `json:"path"`
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Accessed time.Time `json:"atime"`
	Modified time.Time `json:"mtime"`
	Changed  time.Time `json:"ctime"`
	Target   string    `json:"target,omitempty"`
}

// Close lets go of the volume.
func (f Files) Close() error { return f.root.Close() }

func local(name string) string { return "." + path.Clean("/"+name) }

// swapped turns an owner on the machine into a guest's, and back: this process's user is the guest's.
func swapped(id uint32, own int) uint32 {
	switch id {
	case uint32(own):
		return layout.UserID
	case layout.UserID:
		return uint32(own)
	}
	return id
}

func explain(name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "the volume has no %.200q", name)
	case errors.Is(err, fs.ErrExist):
		return fault.New(fault.Conflict, "the volume has %.200q already", name)
	}
	return fault.New(fault.Invalid, "%.200q: %v", name, err)
}

// Stat does not follow a link at the path's end.
func (f Files) Stat(name string) (Entry, error) {
	info, err := f.root.Lstat(local(name))
	if err != nil {
		return Entry{}, explain(name, err)
	}
	status, _ := info.Sys().(*syscall.Stat_t)
	at, kind := info.ModTime().UTC(), map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}[info.Mode().Type()]
	target, _ := f.root.Readlink(local(name)) // most are no links
	name = path.Clean("/" + name)
	return Entry{
		path.Base(name), name, cmp.Or(kind, "unknown"), info.Size(), uint32(info.Mode().Perm()),
		swapped(status.Uid, os.Geteuid()), swapped(status.Gid, os.Getegid()), at, at, at, target,
	}, nil
}

// List goes down to a depth.
func (f Files) List(name string, depth int) ([]Entry, error) {
	entries := []Entry{}
	err := f.list(name, depth, &entries)
	return entries, err
}

func (f Files) list(name string, depth int, entries *[]Entry) error {
	dir, err := f.root.OpenFile(local(name), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return explain(name, err)
	}
	names, _ := dir.Readdirnames(maxListed + 1) // an empty directory ends at once
	dir.Close()
	slices.Sort(names)
	for _, child := range names {
		entry, err := f.Stat(path.Join(name, child))
		if err != nil {
			continue // it has just been removed
		}
		if *entries = append(*entries, entry); len(*entries) > maxListed {
			return fault.New(fault.LimitExceeded, "a listing has at most %d entries", maxListed)
		}
		if entry.Type == "directory" && depth > 1 {
			if err := f.list(entry.Path, depth-1, entries); err != nil {
				return err
			}
		}
	}
	return nil
}

// Read opens a regular file.
func (f Files) Read(name string) (*os.File, error) {
	file, err := f.root.OpenFile(local(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, explain(name, err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fault.New(fault.Invalid, "%.200q is not a regular file", name)
	}
	return file, nil
}

// Write makes a file whole or not at all. With force it replaces one, and makes its parents.
func (f Files) Write(name string, content io.Reader, attributes Attributes, force bool) error {
	publish, dir := f.root.Link, path.Dir(local(name))
	if force {
		if publish = f.root.Rename; f.root.MkdirAll(dir, 0o755) != nil {
			return fault.New(fault.Invalid, "the directory of %.200q cannot be made", name)
		}
	}
	partial := path.Join(dir, ".writ-"+rand.Text())
	file, err := f.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return explain(name, err)
	}
	defer f.root.Remove(partial) //nolint:errcheck // it may have been renamed
	_, err = io.Copy(file, content)
	if err = errors.Join(err, attributes.apply(file), file.Sync(), file.Close()); err == nil {
		err = publish(partial, local(name))
	}
	return explain(name, err)
}

// MakeDirectory makes its parents too with force, and then takes one that is there.
func (f Files) MakeDirectory(name string, attributes Attributes, force bool) error {
	create := f.root.Mkdir
	if force {
		create = f.root.MkdirAll
	}
	if err := create(local(name), 0o755); err != nil {
		return explain(name, err)
	}
	return f.Change(name, attributes)
}

// Change sets what is given.
func (f Files) Change(name string, attributes Attributes) error {
	file, err := f.root.OpenFile(local(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return explain(name, err)
	}
	defer file.Close()
	if local(name) == local("/") && (attributes.UID != nil || attributes.GID != nil) {
		return fault.New(fault.Invalid, "the volume's own directory keeps its owner")
	}
	return explain(name, attributes.apply(file))
}

// apply goes by descriptor, which a sandbox cannot redirect, and never sets an ID bit.
func (a Attributes) apply(file *os.File) (err error) {
	if a.UID != nil {
		err = file.Chown(int(swapped(*a.UID, os.Geteuid())), -1)
	}
	if a.GID != nil {
		err = cmp.Or(err, file.Chown(-1, int(swapped(*a.GID, os.Getegid()))))
	}
	if a.Mode != nil {
		err = cmp.Or(err, file.Chmod(fs.FileMode(*a.Mode).Perm()))
	}
	return err
}

// Remove removes a path with all that is below it.
func (f Files) Remove(name string) error {
	if _, err := f.root.Lstat(local(name)); err != nil {
		return explain(name, err)
	}
	return explain(name, f.root.RemoveAll(local(name)))
}
