package backup

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// Sandboxes write in volumes, so nothing there may fail a backup, or make it much larger than the disk.
const (
	maxPath         = 4095
	maxHoles        = 1 << 30
	maxLeftOutBytes = 64 << 10
)

// walk is through one volume.
type walk struct {
	*writer
	root *os.Root
	id   string
	// linked has the first name of each file that has several.
	linked map[uint64]string
	holes  int64
}

// volume adds a directory that sandboxes may be changing. No link is followed out of it.
func (w *writer) volume(dir, id string) {
	root, err := os.OpenRoot(filepath.Join(dir, id))
	if dir == "" || errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	defer root.Close()
	(&walk{writer: w, root: root, id: id, linked: map[uint64]string{}}).tree(".")
}

func (w *walk) tree(name string) {
	children, err := w.member(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && w.leftOut.Len() < maxLeftOutBytes {
		fmt.Fprintf(&w.leftOut, "%.200q: %v\n", path.Join(w.id, name), err)
	}
	// A directory that is changing can list a name twice.
	slices.Sort(children)
	for _, child := range slices.Compact(children) {
		if w.err == nil {
			w.tree(path.Join(name, child))
		}
	}
}

func (w *walk) member(name string) (children []string, err error) {
	if len(name) > maxPath {
		return nil, errors.New("its path is too long")
	}
	inside := path.Join(w.id, name)
	header := &tar.Header{Name: path.Join(volumesDir, inside), ModTime: w.at}
	if header.Linkname, err = w.root.Readlink(name); err == nil {
		header.Typeflag = tar.TypeSymlink
		w.add(header, nil)
		return nil, nil
	}
	file, err := w.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	status, _ := info.Sys().(*syscall.Stat_t)
	header.Mode, header.Uid, header.Gid, header.ModTime = int64(info.Mode().Perm()), int(status.Uid), int(status.Gid), info.ModTime()
	switch holes := max(info.Size()-status.Blocks*512, 0); {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		children, err = file.Readdirnames(0)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is neither a file, a directory nor a link")
	case w.linked[status.Ino] != "" && status.Nlink > 1:
		header.Typeflag, header.Linkname = tar.TypeLink, w.linked[status.Ino]
	case holes > maxHoles-w.holes:
		return nil, errors.New("its volume's sparse files have more than 1 GiB of holes")
	default:
		if header.Typeflag, header.Size, w.holes = tar.TypeReg, info.Size(), w.holes+holes; status.Nlink > 1 {
			w.linked[status.Ino] = inside
		}
	}
	w.add(header, io.MultiReader(file, zeros{}))
	return children, err
}

// zeros stands for the end of a file that has shrunk while it was being read.
type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

// unpack makes a member below the directory of all volumes. A directory stays open to its owner, so that it can be filled.
func unpack(root *os.Root, name string, header *tar.Header, content io.Reader) (err error) {
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeDir:
		err, mode = root.Mkdir(name, 0o700), mode|0o700
	default:
		var file *os.File
		if file, err = root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(file, content)
			err = errors.Join(err, file.Sync(), file.Close())
		}
	}
	if err == nil && os.Geteuid() == 0 {
		err = root.Lchown(name, header.Uid, header.Gid)
	}
	if err != nil {
		return err
	}
	return cmp.Or(root.Chmod(name, mode), root.Chtimes(name, header.ModTime, header.ModTime))
}
