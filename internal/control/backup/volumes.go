package backup

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// volume adds a directory that sandboxes may be changing. No link is followed out of it, and what vanishes meanwhile is left out.
func (w *writer) volume(dir, id string) {
	root, err := os.OpenRoot(filepath.Join(dir, id))
	if dir == "" || errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	defer root.Close()
	w.tree(root, path.Join(volumesDir, id), ".")
}

func (w *writer) tree(root *os.Root, prefix, name string) {
	if target, err := root.Readlink(name); err == nil {
		w.add(&tar.Header{Typeflag: tar.TypeSymlink, Name: path.Join(prefix, name), Linkname: target, Mode: 0o777, ModTime: w.at}, nil)
		return
	}
	if seen, err := root.Lstat(name); w.err != nil || (err == nil && !seen.IsDir() && !seen.Mode().IsRegular()) {
		return
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			w.err = errors.Join(errors.New(prefix+" cannot be read"), err)
		}
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if w.err = err; err != nil {
		return
	}
	owner, _ := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{Typeflag: tar.TypeDir, Name: path.Join(prefix, name), Mode: int64(info.Mode().Perm()), Uid: int(owner.Uid), Gid: int(owner.Gid), ModTime: info.ModTime()}
	if info.Mode().IsRegular() {
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		w.add(header, io.MultiReader(file, zeros{}))
	} else if info.IsDir() {
		children, err := file.Readdirnames(0)
		if w.add(header, nil); !errors.Is(err, fs.ErrNotExist) {
			w.err = cmp.Or(w.err, err)
		}
		for _, child := range children {
			w.tree(root, prefix, path.Join(name, child))
		}
	}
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
