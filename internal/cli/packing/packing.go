// Package packing makes the tar archives that a template's build takes.
package packing

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"
)

// Tar streams a path of a directory, with all below it. The same contents give the same bytes, so that a step stays cached.
func Tar(dir *os.Root, name string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		archive := tar.NewWriter(writer)
		err := fs.WalkDir(dir.FS(), path.Clean(name), func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return add(archive, dir, name, entry)
		})
		writer.CloseWithError(errors.Join(err, archive.Close()))
	}()
	return reader
}

func add(archive *tar.Writer, dir *os.Root, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: time.Unix(0, 0)}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = dir.Readlink(name); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	default:
		return fmt.Errorf("%s is not a file, a directory or a link", name)
	}
	file, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = archive.WriteHeader(header); err == nil {
		_, err = io.Copy(archive, file)
	}
	return err
}
