package transfer

import (
	"context"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

// Upload copies a file or a directory into a sandbox: into destination if that is a directory, or else to it.
func Upload(ctx context.Context, remote Remote, source, destination string) (Report, error) {
	local, err := os.Stat(source)
	if err != nil {
		return Report{}, err
	}
	existing, err := remote.Stat(ctx, destination)
	// If it is denied, so is the write, whose refusal names the capability that is really needed.
	if code := client.ErrorCode(err); err != nil && code != "not_found" && code != "file_denied" {
		return Report{}, err
	}
	if isDirectory(ctx, remote, destination, existing) || !local.IsDir() && strings.HasSuffix(destination, "/") {
		destination = path.Join(destination, nameWithin(source))
	}
	u := &upload{remote: remote}
	if local.IsDir() {
		err = u.directory(ctx, source, destination)
	} else {
		err = u.file(ctx, os.Open, source, destination)
	}
	return u.Report, err
}

type upload struct {
	remote Remote
	Report
}

func (u *upload) file(ctx context.Context, open func(string) (*os.File, error), source, destination string) error {
	file, err := open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := u.remote.Write(ctx, destination, file, info.Mode()); err != nil {
		return err
	}
	u.Files++
	return nil
}

// directory follows no link, which could hand the sandbox a file from elsewhere on this machine.
func (u *upload) directory(ctx context.Context, source, destination string) error {
	dir, err := os.OpenRoot(source)
	if err != nil {
		return err
	}
	defer dir.Close()
	return fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			_, err = u.remote.MakeDirectory(ctx, path.Join(destination, name))
		case entry.Type().IsRegular():
			err = u.file(ctx, dir.Open, name, path.Join(destination, name))
		default:
			u.skip(path.Join(source, name), "only files and directories can be uploaded")
		}
		return err
	})
}
