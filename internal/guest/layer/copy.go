//go:build linux

package layer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/account"
)

// copying puts a file of an archive at the target, or a directory's contents in it.
type copying struct {
	owner account.Account
	// mode is octal, or empty for the archive's.
	source, target, mode string
}

func (c copying) from(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(name); err != nil {
		return err
	}
	// A pattern has chosen the archive's files already, and stands for the directory that it starts in.
	for c.source = path.Clean("/" + c.source); strings.ContainsAny(c.source, "*?[{"); {
		c.source = path.Dir(c.source)
	}
	if !path.IsAbs(c.target) {
		c.target = c.owner.Home + "/" + c.target
	}
	for archive, copied := tar.NewReader(bufio.NewReaderSize(file, 256<<10)), false; ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && copied:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("the uploaded files have nothing at %s", c.source[1:])
		case err != nil:
			return fmt.Errorf("the uploaded files are not a tar archive: %w", err)
		}
		if to := c.place(header.Name, header.Typeflag == tar.TypeDir); to != "" {
			if err := c.write(to, header, archive); err != nil {
				return err
			}
			copied = true
		}
	}
}

// place returns "" for what is not below the source.
func (c copying) place(name string, isDir bool) string {
	name = path.Clean("/" + name)
	below, isBelow := strings.CutPrefix(name+"/", strings.TrimSuffix(c.source, "/")+"/")
	if !isBelow {
		return ""
	}
	if below == "" && !isDir {
		if info, err := os.Stat(c.target); (err == nil && info.IsDir()) || strings.HasSuffix(c.target, "/") {
			below = path.Base(name)
		}
	}
	return path.Join(c.target, below)
}

func (c copying) write(to string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return makeDirs(to, c.owner)
	}
	err := makeDirs(path.Dir(to), c.owner)
	if removeErr := unix.Unlink(to); err == nil && removeErr != nil && !errors.Is(removeErr, fs.ErrNotExist) {
		err = fmt.Errorf("replace %s: %w", to, removeErr)
	}
	switch {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeSymlink:
		return cmp.Or(os.Symlink(header.Linkname, to), os.Lchown(to, c.owner.ID, c.owner.GID))
	case header.Typeflag == tar.TypeLink:
		return os.Link(c.place(header.Linkname, false), to)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("%s is not a file, a directory or a link", header.Name)
	}
	mode, err := strconv.ParseUint(cmp.Or(c.mode, strconv.FormatInt(header.Mode&0o777, 8)), 8, 12)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chown(c.owner.ID, c.owner.GID), unix.Chmod(to, uint32(mode)), file.Close())
}

// makeDirs leaves those that exist as they are.
func makeDirs(name string, owner account.Account) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil
	}
	if err := cmp.Or(makeDirs(path.Dir(name), owner), os.Mkdir(name, 0o755)); err != nil {
		return err
	}
	return os.Chown(name, owner.ID, owner.GID)
}
