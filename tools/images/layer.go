//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// layer is a tar in memory. Everything in it is root's, and nothing is set-user-ID.
type layer struct {
	content  bytes.Buffer
	archive  *tar.Writer
	has      map[string]bool
	finished v1.Layer
}

func newLayer() *layer {
	l := &layer{has: map[string]bool{"/": true}}
	l.archive = tar.NewWriter(&l.content)
	return l
}

func (l *layer) add(name string, header tar.Header, content []byte) error {
	if l.has[name] {
		return nil
	}
	if err := l.dir(path.Dir(name), 0o755); err != nil {
		return err
	}
	if header.Name, header.Size, l.has[name] = name[1:], int64(len(content)), true; header.ModTime.IsZero() {
		header.ModTime = time.Unix(0, 0)
	}
	err := l.archive.WriteHeader(&header)
	_, writeErr := l.archive.Write(content)
	return errors.Join(err, writeErr)
}

func (l *layer) dir(name string, mode int64) error {
	return l.add(name, tar.Header{Typeflag: tar.TypeDir, Mode: mode}, nil)
}

func (l *layer) file(name string, content []byte) error {
	return l.add(name, tar.Header{Mode: 0o644}, content)
}

func (l *layer) link(name, target string) error {
	return l.add(name, tar.Header{Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}, nil)
}

// copy takes a file with its time, which a restore compares, or a link. It leaves out anything else.
func (l *layer) copy(name, from string) error {
	switch info, err := os.Lstat(from); {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		return errors.Join(err, l.link(name, target))
	case info.Mode().IsRegular():
		content, err := os.ReadFile(from)
		mode := int64(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		return errors.Join(err, l.add(name, tar.Header{Mode: mode, ModTime: info.ModTime()}, content))
	}
	return nil
}

// finish does not compress, which whatever pushes the image does.
func (l *layer) finish() v1.Layer {
	if l.finished == nil {
		l.archive.Close()
		l.finished = static.NewLayer(l.content.Bytes(), types.DockerUncompressedLayer)
	}
	return l.finished
}
