//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/image"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/worker/images"
)

// PrivateTemplate is the name under which a private node has its image.
const PrivateTemplate = "image"

// sharedImages is the cache of all of a user's private nodes, none of which keeps anything itself.
const sharedImages = "images"

// cacheImage makes sure that the shared cache has an image: a registry's, or what is at a path that starts with / or a dot.
func cacheImage(ctx context.Context, reference string, report image.Progress) (store.Root, error) {
	dir, err := stateDir(sharedImages)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return store.Root{}, err
	}
	var opened []io.Closer
	defer func() {
		for _, file := range opened {
			file.Close()
		}
	}()
	source, err := openImage(ctx, reference, dir, func(file io.Closer) { opened = append(opened, file) })
	if err != nil {
		return store.Root{}, err
	}
	var root store.Root
	record := filepath.Join(dir, fmt.Sprintf("%s.v%d.json", strings.ReplaceAll(source.ID, ":", "-"), layout.ImageVersion))
	if data, _ := os.ReadFile(record); json.Unmarshal(data, &root) == nil && root.HasImage() && images.Touch(filepath.Join(dir, root.Image.Digest)) {
		images.Touch(record)
		return root, nil
	}
	images.Prune(dir)
	if root, err = flatten(ctx, source, dir, report); err != nil {
		return root, err
	}
	data, err := json.Marshal(root)
	return root, errors.Join(err, durable.Replace(record, data))
}

func openImage(ctx context.Context, reference, scratch string, keep func(io.Closer)) (image.Source, error) {
	if !strings.HasPrefix(reference, "/") && !strings.HasPrefix(reference, ".") {
		return image.FromRegistry(ctx, reference, image.Access{Machine: true})
	}
	if dir, err := os.OpenRoot(reference); err == nil {
		keep(dir)
		return image.FromDirectory(dir)
	}
	file, err := os.Open(reference)
	if err != nil {
		return image.Source{}, err
	}
	keep(file)
	if source, err := image.FromArchive(file); !errors.Is(err, image.ErrNotTar) {
		return source, err
	}
	if file, err = image.Spool(scratch, file); err != nil {
		return image.Source{}, err
	}
	keep(file)
	return image.FromArchive(file)
}

func flatten(ctx context.Context, source image.Source, dir string, report image.Progress) (root store.Root, err error) {
	tree, err := image.NewTree(dir, image.DefaultLimits)
	if err != nil {
		return root, err
	}
	defer tree.Close()
	defaults, err := source.Flatten(ctx, tree, report)
	if err != nil {
		return root, err
	}
	sealed, err := tree.Seal(report)
	if err != nil {
		return root, err
	}
	root = store.Root{Image: store.Blob{Digest: sealed.Digest, Size: sealed.Size}, User: defaults.User, Workdir: defaults.Workdir, Env: defaults.Env}
	return root, durable.ReplaceWith(filepath.Join(dir, sealed.Digest), func(file io.Writer) error {
		_, err := io.Copy(file, sealed.Reader())
		return err
	})
}
