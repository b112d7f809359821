// Package transfer copies files and directories to and from a sandbox, as cp -R would.
// It trusts no name or link that a sandbox reports.
package transfer

import (
	"context"
	"io"
	"io/fs"
	"path"

	"github.com/writ-sandbox/writ/client"
)

// Remote is the part of client.Files that copying needs.
type Remote interface {
	Stat(ctx context.Context, path string) (client.FileInfo, error)
	List(ctx context.Context, path string) (client.Listing, error)
	Read(ctx context.Context, path string) (io.ReadCloser, error)
	Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) (client.FileInfo, error)
	MakeDirectory(ctx context.Context, path string) (client.FileInfo, error)
}

// Report says what a copy did.
type Report struct {
	Files   int       `json:"files"`
	Skipped []Skipped `json:"skipped,omitempty"`
}

// Skipped is an entry of a directory that was left out.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

func (r *Report) skip(path, reason string) { r.Skipped = append(r.Skipped, Skipped{path, reason}) }

// The types of client.FileInfo.
const (
	typeFile      = "file"
	typeDirectory = "directory"
	typeLink      = "symlink"
)

// nameWithin is what a source is called inside a destination directory. It is "." for one that stands for its content.
func nameWithin(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

// isDirectory follows a link, which Stat does not.
func isDirectory(ctx context.Context, remote Remote, name string, info client.FileInfo) bool {
	if info.Type == typeLink {
		_, err := remote.List(ctx, name)
		return err == nil
	}
	return info.Type == typeDirectory
}
