// Package durable writes private files that are whole or absent after a crash.
package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Create fails with fs.ErrExist if the file is there.
func Create(path string, data []byte) error { return write(path, bytesOf(data), os.Link) }

// Replace makes or replaces the file.
func Replace(path string, data []byte) error { return write(path, bytesOf(data), os.Rename) }

// ReplaceWith is Replace for content that is streamed.
func ReplaceWith(path string, content func(io.Writer) error) error {
	return write(path, content, os.Rename)
}

func bytesOf(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func write(path string, content func(io.Writer) error, publish func(from, to string) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(content(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := publish(file.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}

// SyncDirectory makes the coming or going of a directory's entries outlast a crash.
func SyncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Scratch returns a file in a directory that has no name there, so that no crash leaves it behind.
func Scratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".partial-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
