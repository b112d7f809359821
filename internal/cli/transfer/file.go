package transfer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a local file that is replaced whole or not at all. A device or a pipe is just written to.
type File struct {
	// dir is held open, so that a sandbox that can write above it cannot swap it for a link.
	dir    *os.Root
	name   string
	stream *os.File
}

// PrepareFile checks that a path can be written, and changes nothing yet.
func PrepareFile(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0 {
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		return &File{stream: stream}, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a directory or a link: name a file", path)
	}
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	trial := partialName()
	if err := dir.WriteFile(trial, nil, 0o600); err != nil {
		dir.Close()
		return nil, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	return &File{dir: dir, name: filepath.Base(path)}, dir.Remove(trial)
}

// Fill gives the file its content. The mode is for a file that is new.
func (f *File) Fill(content io.Reader, mode fs.FileMode) error {
	if f.stream != nil {
		_, err := io.Copy(f.stream, content)
		return err
	}
	return replace(f.dir, f.name, content, mode)
}

// Close releases what PrepareFile opened.
func (f *File) Close() error {
	if f.stream != nil {
		return f.stream.Close()
	}
	return f.dir.Close()
}

func partialName() string { return ".writ-" + rand.Text() }

// replace follows no link at name: a link there is replaced too.
func replace(dir *os.Root, name string, content io.Reader, mode fs.FileMode) error {
	partial := partialName()
	file, err := dir.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	if old, statErr := dir.Lstat(name); statErr == nil && old.Mode().IsRegular() {
		err = file.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = io.Copy(file, content)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = dir.Rename(partial, name)
	}
	if err != nil {
		return errors.Join(err, dir.Remove(partial))
	}
	return nil
}
