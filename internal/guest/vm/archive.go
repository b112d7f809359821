//go:build linux

package vm

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/layer"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// The saved files are the overlay's upper directory, named as gVisor names them, so either substrate starts from the other's.

// isKept leaves out attributes that mean something only on this disk.
func isKept(attribute string) bool {
	return attribute == "trusted.overlay.opaque" || !strings.HasPrefix(attribute, "trusted.")
}

type limitedWriter struct {
	io.Writer
	left int64
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	if w.left -= int64(len(data)); w.left < 0 {
		return 0, errors.New("the files are too large for an archive")
	}
	return w.Writer.Write(data)
}

func archive(to io.Writer, dir string, limit int64) error {
	out, first := tar.NewWriter(&limitedWriter{to, limit}), map[uint64]string{}
	err := filepath.WalkDir(dir, func(name string, found fs.DirEntry, err error) error {
		if err != nil || found.Type() == fs.ModeSocket {
			return err
		}
		if name == dir+layout.StateDir {
			return fs.SkipDir
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		status, _ := info.Sys().(*syscall.Stat_t)
		entry, linked := "."+strings.TrimPrefix(name, dir), ""
		if info.IsDir() {
			entry += "/"
		} else if linked = first[status.Ino]; linked == "" && status.Nlink > 1 && info.Mode().IsRegular() {
			first[status.Ino] = entry
		}
		attributes := layer.AttributesOf(name)
		maps.DeleteFunc(attributes, func(record, _ string) bool { return !isKept(strings.TrimPrefix(record, layout.AttributeRecord)) })
		return layer.WriteEntry(out, name, info, tar.Header{Name: entry, Linkname: linked, PAXRecords: attributes})
	})
	return cmp.Or(err, out.Close())
}

func extract(from io.Reader, dir string) error {
	var dirs []*tar.Header
	for in := tar.NewReader(bufio.NewReaderSize(from, 256<<10)); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = extractEntry(dir, header, in)
		}
		if err != nil {
			return fmt.Errorf("unpack the saved files: %w", err)
		}
		if header.Typeflag == tar.TypeDir {
			dirs = append(dirs, header)
		}
	}
	for _, header := range dirs {
		_ = setTime(below(dir, header.Name), header) // it has just been made
	}
	return nil
}

func below(dir, name string) string { return path.Join(dir, path.Join("/", name)) }

// extractEntry writes through no link and over no file, and makes no device but a whiteout.
func extractEntry(dir string, header *tar.Header, content io.Reader) error {
	name := below(dir, header.Name)
	parent, err := view.Open(path.Dir(name))
	if err != nil {
		return err
	}
	parent.Close()
	switch header.Typeflag {
	case tar.TypeDir:
		if name != dir {
			err = unix.Mkdir(name, 0o700)
		}
	case tar.TypeLink:
		target := below(dir, header.Linkname)
		if parent, err = view.Open(path.Dir(target)); err != nil {
			return err
		}
		parent.Close()
		return os.Link(target, name)
	case tar.TypeSymlink:
		return cmp.Or(os.Symlink(header.Linkname, name), os.Lchown(name, header.Uid, header.Gid), setTime(name, header))
	case tar.TypeFifo:
		err = unix.Mkfifo(name, 0o600)
	case tar.TypeChar:
		err = unix.Mknod(name, unix.S_IFCHR, 0)
	case tar.TypeReg:
		var file *os.File
		if file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			err = cmp.Or(copySparse(file, content, header.Size), file.Close())
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	err = cmp.Or(os.Lchown(name, header.Uid, header.Gid), unix.Chmod(name, uint32(header.Mode)&0o7777))
	for record, value := range header.PAXRecords {
		if attribute, is := strings.CutPrefix(record, layout.AttributeRecord); is && isKept(attribute) {
			err = cmp.Or(err, unix.Lsetxattr(name, attribute, []byte(value), 0))
		}
	}
	return cmp.Or(err, setTime(name, header))
}

func setTime(name string, header *tar.Header) error {
	at := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// copySparse leaves holes for zeros, since a sparse file can be larger than its disk.
func copySparse(file *os.File, from io.Reader, size int64) error {
	block := make([]byte, min(size, 64<<10))
	for at := int64(0); at < size; at += int64(len(block)) {
		piece := block[:min(int64(len(block)), size-at)]
		_, err := io.ReadFull(from, piece)
		if err == nil && bytes.Count(piece, []byte{0}) < len(piece) {
			_, err = file.WriteAt(piece, at)
		}
		if err != nil {
			return err
		}
	}
	return file.Truncate(size)
}
