package blobs

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/writ-sandbox/writ/internal/wire/durable"
)

// Directory keeps a part in DIRECTORY/SNAPSHOT/PART. Another process may link files into that layout.
type Directory string

func openDirectory(path string) (Store, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	return Directory(path), nil
}

// Put implements Store.
func (d Directory) Put(ctx context.Context, snapshot, part string, size int64, content io.Reader) error {
	if err := checkNames(snapshot, part); err != nil {
		return err
	}
	dir := filepath.Join(string(d), snapshot)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := durable.SyncDirectory(string(d)); err != nil {
		return err
	}
	// A failure leaves the directory to Remove, since another part may be on its way into it.
	return durable.ReplaceWith(filepath.Join(dir, part), func(file io.Writer) error {
		_, err := io.Copy(file, &sized{ctx: ctx, content: content, size: size})
		return err
	})
}

// Open implements Store.
func (d Directory) Open(_ context.Context, snapshot, part string) (io.ReadCloser, error) {
	if err := checkNames(snapshot, part); err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(string(d), snapshot, part))
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Remove implements Store.
func (d Directory) Remove(_ context.Context, snapshot string) error {
	if err := checkNames(snapshot); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(string(d), snapshot)); err != nil {
		return err
	}
	if err := durable.SyncDirectory(string(d)); !os.IsNotExist(err) {
		return err
	}
	return nil
}
