// Package blobs keeps the parts of snapshots, in a directory or an S3-compatible bucket.
package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
)

// Store is safe for concurrent use. A name is 1 to 128 letters, digits, dots, dashes and underscores, and starts with a letter or digit.
type Store interface {
	// Put adds or replaces a part, whole or not at all. Content of another length than size is an error.
	Put(ctx context.Context, snapshot, part string, size int64, content io.Reader) error
	// Open fails with fs.ErrNotExist if the part is missing.
	Open(ctx context.Context, snapshot, part string) (io.ReadCloser, error)
	// Remove drops a snapshot's parts, finished or not. It may be repeated.
	Remove(ctx context.Context, snapshot string) error
}

// The location is never quoted, since it may hold credentials.
var errLocation = errors.New("a place for snapshots is an absolute path, file:///PATH, or s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=REGION] with KEY and SECRET percent-encoded")

// Open takes an absolute path, file:///PATH, or s3://BUCKET/PREFIX?endpoint=URL&region=REGION.
// It makes a directory that is missing, but not a bucket.
func Open(ctx context.Context, location string) (Store, error) {
	if filepath.IsAbs(location) {
		return openDirectory(location)
	}
	parsed, err := url.Parse(location)
	switch {
	case err != nil, parsed.Fragment != "":
		return nil, errLocation
	case parsed.Scheme == "s3":
		return openBucket(ctx, parsed)
	case parsed.Scheme == "file" && parsed.Host == "" && parsed.RawQuery == "" && filepath.IsAbs(parsed.Path):
		return openDirectory(parsed.Path)
	}
	return nil, errLocation
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

func checkNames(names ...string) error {
	for _, name := range names {
		if !validName.MatchString(name) {
			return fmt.Errorf("%q cannot name a snapshot or a part of one", name)
		}
	}
	return nil
}
