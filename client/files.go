package client

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

// FileInfo describes a path in a sandbox.
type FileInfo struct {
	Path       string    `json:"path" doc:"With links in its directories resolved"`
	Type       string    `json:"type" doc:"file, directory, symlink or other"`
	Size       int64     `json:"size"`
	Mode       uint32    `json:"mode" doc:"Permission bits"`
	UID        uint32    `json:"uid"`
	ModifiedAt time.Time `json:"modified_at"`
	Link       string    `json:"link,omitempty"`
}

// Listing is a directory's entries.
type Listing struct {
	Items     []FileInfo `json:"items"`
	Truncated bool       `json:"truncated,omitempty"`
}

// FileEvent is a change that a watch has seen.
type FileEvent struct {
	Type string `json:"type" doc:"ready, create, write, remove, rename, chmod, overflow, or missed after a pause or a move"`
	Path string `json:"path"`
}

// Files is a sandbox's files as one step sees them. A path outside its capabilities is an *Error with the code file_denied.
type Files struct {
	client              *Client
	sandbox, step, user string
}

// Files uses an open step's capabilities, or standing's if step is empty.
func (c *Client) Files(sandbox, step string) Files {
	return Files{client: c, sandbox: sandbox, step: step}
}

// As acts as another user: "user", or "root" with the root capability.
func (f Files) As(user string) Files { f.user = user; return f }

func (f Files) at(method, action, path string, more ...string) request {
	return at(method, "/v1/sandboxes/%s/files"+action, f.sandbox).where(query(append(more, "path", path, "step", f.step, "user", f.user)...))
}

// Read streams a file.
func (f Files) Read(ctx context.Context, path string) (io.ReadCloser, error) {
	return f.client.open(ctx, f.at(http.MethodGet, "", path))
}

// Write makes or replaces a file, and its missing parents. A mode of zero keeps the file's, or is 0644.
func (f Files) Write(ctx context.Context, path string, content io.Reader, mode fs.FileMode) (FileInfo, error) {
	return call[FileInfo](ctx, f.client, f.at(http.MethodPut, "", path, "mode", strconv.FormatUint(uint64(mode.Perm()), 8)).with(content))
}

// Stat describes a path, without following a link at its end.
func (f Files) Stat(ctx context.Context, path string) (FileInfo, error) {
	return call[FileInfo](ctx, f.client, f.at(http.MethodGet, "/stat", path))
}

// List describes a directory's entries.
func (f Files) List(ctx context.Context, path string) (Listing, error) {
	return call[Listing](ctx, f.client, f.at(http.MethodGet, "/list", path))
}

// MakeDirectory makes a directory and its missing parents.
func (f Files) MakeDirectory(ctx context.Context, path string) (FileInfo, error) {
	return call[FileInfo](ctx, f.client, f.at(http.MethodPost, "/mkdir", path))
}

// Move renames a path, within one granted directory.
func (f Files) Move(ctx context.Context, from, to string) (FileInfo, error) {
	return call[FileInfo](ctx, f.client, f.at(http.MethodPost, "/move", from, "to", to))
}

// Remove removes a file, a link or an empty directory; if recursive, any directory.
func (f Files) Remove(ctx context.Context, path string, recursive bool) error {
	return f.client.do(ctx, f.at(http.MethodDelete, "", path, "recursive", strconv.FormatBool(recursive)))
}

// Watch reports changes in a directory. The first event is "ready".
func (f Files) Watch(ctx context.Context, path string, recursive bool) (*Stream[FileEvent], error) {
	return openStream[FileEvent](ctx, f.client, f.at(http.MethodGet, "/watch", path, "recursive", strconv.FormatBool(recursive)))
}
