//go:build linux

package gvisor

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"gvisor.dev/gvisor/pkg/erofs"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// checkMountPoints refuses saved files that have a link on the way to a mount. runsc would follow it, and could cover the agent.
func checkMountPoints(savedFiles string, mounts []*pb.Mount) error {
	file, err := os.Open(savedFiles)
	if err != nil {
		return err
	}
	defer file.Close()
	for archive := tar.NewReader(file); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the saved files: %w", err)
		}
		if entry.Typeflag != tar.TypeSymlink && entry.Typeflag != tar.TypeLink {
			continue
		}
		for _, mount := range mounts {
			if link := path.Join("/", entry.Name); strings.HasPrefix(mount.GetDestination()+"/", link+"/") {
				return fmt.Errorf("nothing can be mounted at %s, since the sandbox has made %q a link", mount.GetDestination(), link)
			}
		}
	}
}

// checkImageMountPoints refuses an image that has such a link.
func checkImageMountPoints(name string, mounts []*pb.Mount) error {
	if len(mounts) == 0 {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	image, err := erofs.OpenImage(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	defer image.Close()
	for _, mount := range mounts {
		if err := requireNoLink(image, mount.GetDestination()); err != nil {
			return fmt.Errorf("nothing can be mounted at %s: %w", mount.GetDestination(), err)
		}
	}
	return nil
}

func requireNoLink(image *erofs.Image, destination string) error {
	at, err := image.Inode(image.RootNid())
	for name := range strings.FieldsFuncSeq(destination, func(r rune) bool { return r == '/' }) {
		if err != nil || !at.IsDir() {
			break
		}
		var number uint64
		if number, err = at.Lookup(name); linuxerr.Equals(linuxerr.ENOENT, err) {
			return nil
		} else if err == nil {
			at, err = image.Inode(number)
		}
	}
	if err == nil && at.IsSymlink() {
		err = errors.New("the image has a link on that path")
	}
	return err
}
