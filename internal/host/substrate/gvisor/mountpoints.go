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
