//go:build linux

package layer

import (
	"archive/tar"
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// indexFile is in memory that only the build's commands see.
const indexFile = "/dev/.writ-index"

// skipped belong to the kernel, to Writ or to one execution.
var skipped = []string{"/dev", "/proc", "/sys", layout.Dir, "/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// mark changes with any change of a file.
type mark struct {
	File              fileID
	Size              int64
	Changed, Modified int64
	Mode, UID, GID    uint32
}

type fileID struct{ Device, Inode uint64 }

// diff writes what has changed since its last call as an OCI layer. With no writer it only takes note.
func diff(to io.Writer) error {
	before := map[string]mark{}
	if to != nil {
		// What a step has left running would change files meanwhile, and would be missing when the step is cached.
		_ = unix.Kill(-1, unix.SIGKILL)
		if err := readIndex(before); err != nil {
			return err
		}
	}
	now, changed := map[string]mark{}, map[string]fs.FileInfo{}
	err := filepath.WalkDir("/", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == "/" || found.Type() == fs.ModeSocket {
			return err
		}
		if slices.Contains(skipped, name) {
			return map[bool]error{true: fs.SkipDir}[found.IsDir()]
		}
		info, err := found.Info()
		if err == nil {
			if now[name] = markOf(info); to != nil && now[name] != before[name] {
				changed[name] = info
			}
		}
		return err
	})
	if err == nil && to != nil {
		err = writeLayer(to, before, now, changed)
	}
	return errors.Join(err, writeIndex(now))
}

func markOf(info fs.FileInfo) mark {
	status, _ := info.Sys().(*syscall.Stat_t)
	m := mark{fileID{status.Dev, status.Ino}, status.Size, status.Ctim.Nano(), status.Mtim.Nano(), status.Mode, status.Uid, status.Gid}
	if info.IsDir() {
		m.File = fileID{} // an overlay may number it anew at any time
	}
	return m
}

func readIndex(into map[string]mark) error {
	file, err := os.Open(indexFile)
	if err != nil {
		return err
	}
	defer file.Close()
	return gob.NewDecoder(file).Decode(&into)
}

func writeIndex(index map[string]mark) error {
	file, err := os.Create(indexFile)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(index), file.Close())
}

func writeLayer(to io.Writer, before, now map[string]mark, changed map[string]fs.FileInfo) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	archive, first := tar.NewWriter(buffered), map[fileID]string{}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		dir, base := path.Split(name)
		if _, stays := now[name]; !stays && (dir == "/" || now[path.Clean(dir)].Mode&unix.S_IFMT == unix.S_IFDIR) {
			if err := archive.WriteHeader(&tar.Header{Name: dir[1:] + layout.Whiteout + base}); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		linked := ""
		if id := now[name].File; !changed[name].IsDir() {
			if linked = first[id]; linked == "" {
				first[id] = name
			}
		}
		if strings.HasPrefix(path.Base(name), layout.Whiteout) {
			return errors.New(name + ": no layer can have a file of this name")
		}
		if err := WriteEntry(archive, name, changed[name], tar.Header{Name: name[1:], Linkname: strings.TrimPrefix(linked, "/"), PAXRecords: AttributesOf(name)}); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

// WriteEntry archives a file under the name and with the records of as, or as a hard link if that has a Linkname.
func WriteEntry(archive *tar.Writer, name string, info fs.FileInfo, as tar.Header) error {
	target, _ := os.Readlink(name) // most are not links
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	if header.Name, header.PAXRecords = as.Name, as.PAXRecords; as.Linkname != "" {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, as.Linkname, 0
	}
	if err := archive.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(archive, file, header.Size)
	return err
}

var attributeBuffer = make([]byte, 64<<10)

// AttributesOf returns a file's extended attributes as an archive's records. One goroutine at a time may call it.
func AttributesOf(name string) map[string]string {
	records := map[string]string{}
	size, err := unix.Llistxattr(name, attributeBuffer)
	if err != nil {
		return nil // its file system has none
	}
	for key := range strings.FieldsFuncSeq(string(attributeBuffer[:size]), func(r rune) bool { return r == 0 }) {
		if size, err := unix.Lgetxattr(name, key, attributeBuffer); err == nil {
			records[layout.AttributeRecord+key] = string(attributeBuffer[:size])
		}
	}
	return records
}
