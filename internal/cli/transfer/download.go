package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

// maxDepth ends a tree that a sandbox makes up as it is asked.
const maxDepth = 128

// Download copies a file or a directory out of a sandbox: into destination if that is a directory, or else to it.
func Download(ctx context.Context, remote Remote, source, destination string) (Report, error) {
	info, err := remote.Stat(ctx, source)
	if err != nil {
		return Report{}, err
	}
	parent, name := filepath.Split(filepath.Clean(destination))
	if local, err := os.Stat(destination); err == nil && local.IsDir() {
		parent, name = destination, nameWithin(source)
		destination = filepath.Join(parent, name)
	}
	d := &download{remote: remote}
	if !isDirectory(ctx, remote, source, info) {
		err := d.namedFile(ctx, source, destination, info)
		return d.Report, err
	}
	dir, err := os.OpenRoot(filepath.Clean(parent))
	if err != nil {
		return Report{}, err
	}
	defer dir.Close()
	err = d.directory(ctx, source, dir, name, info, 0)
	return d.Report, err
}

type download struct {
	remote Remote
	Report
}

func (d *download) namedFile(ctx context.Context, source, destination string, info client.FileInfo) error {
	file, err := PrepareFile(destination)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Type == typeLink {
		info.Mode = 0o644
	}
	return d.file(ctx, source, file, info)
}

func (d *download) file(ctx context.Context, source string, file *File, info client.FileInfo) error {
	content, err := d.remote.Read(ctx, source)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := file.Fill(content, fs.FileMode(info.Mode)); err != nil {
		return fmt.Errorf("copy %s: %w", source, err)
	}
	d.Files++
	return nil
}

func (d *download) directory(ctx context.Context, source string, parent *os.Root, name string, info client.FileInfo, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%s is more than %d directories deep", source, maxDepth)
	}
	listing, err := d.remote.List(ctx, source)
	if err != nil {
		return err
	}
	if listing.Truncated {
		return fmt.Errorf("%s has too many entries to list: pack it with tar in the sandbox", source)
	}
	dir, err := enter(parent, name, fs.FileMode(info.Mode))
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, entry := range listing.Items {
		if err := d.entry(ctx, source, dir, entry, depth); err != nil {
			return err
		}
	}
	return nil
}

// enter follows no link, so that depth counts real directories.
func enter(parent *os.Root, name string, mode fs.FileMode) (*os.Root, error) {
	if err := parent.Mkdir(name, mode.Perm()|0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if existing, err := parent.Lstat(name); err != nil || !existing.IsDir() {
		return nil, fmt.Errorf("%s is in the way of a directory", filepath.Join(parent.Name(), name))
	}
	return parent.OpenRoot(name)
}

func (d *download) entry(ctx context.Context, sourceDir string, dir *os.Root, entry client.FileInfo, depth int) error {
	name := path.Base(entry.Path)
	if nameWithin(name) == "." {
		return fmt.Errorf("the sandbox listed %q in %s, which cannot be a file's name", entry.Path, sourceDir)
	}
	source := strings.TrimSuffix(sourceDir, "/") + "/" + name
	switch {
	case entry.Type == typeDirectory:
		return d.directory(ctx, source, dir, name, entry, depth+1)
	case entry.Type == typeFile:
		return d.file(ctx, source, &File{dir: dir, name: name}, entry)
	case entry.Type != typeLink:
		d.skip(source, "not a file, a directory or a link")
	case !staysInside(entry.Link, depth):
		d.skip(source, "a link to "+entry.Link+", which may be outside the copy")
	default:
		return link(dir, name, entry.Link)
	}
	return nil
}

// staysInside allows ".." only at the start: after a name, which may be a link itself, it could lead anywhere.
func staysInside(target string, depth int) bool {
	segments, climbs := strings.Split(target, "/"), 0
	for climbs < len(segments) && segments[climbs] == ".." {
		climbs++
	}
	return segments[0] != "" && climbs <= depth && !slices.Contains(segments[climbs:], "..")
}

func link(dir *os.Root, name, target string) error {
	partial := partialName()
	if err := dir.Symlink(target, partial); err != nil {
		return err
	}
	if err := dir.Rename(partial, name); err != nil {
		return errors.Join(err, dir.Remove(partial))
	}
	return nil
}
