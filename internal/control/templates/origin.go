package templates

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/writ-sandbox/writ/internal/control/image"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// unpacking bounds the images whose trees are in this process's memory at once.
var unpacking = semaphore.NewWeighted(4)

// origin returns what the recipe starts from.
func (b *builder) origin(ctx context.Context) (content store.Content, err error) {
	switch r := b.recipe; {
	case r.Template != "":
		b.log.printf(ctx, "FROM template %s", r.Template)
		template, err := b.Find(ctx, b.caller, r.Template)
		if template.Root.HasImage() {
			template.Snapshot = ""
		}
		return template.Content, err
	case r.Image != "":
		b.log.printf(ctx, "FROM %s", r.Image)
		source, err := image.FromRegistry(ctx, r.Image, image.Access{Machine: b.caller.IsOperator(), Username: r.Registry.Username, Password: r.Registry.Password})
		if err != nil {
			return content, blame(err)
		}
		content.Root, err = b.pull(ctx, source)
		return content, err
	}
	b.log.printf(ctx, "FROM an uploaded archive")
	blob, err := b.uploaded(ctx, b.caller.Tenant, b.recipe.Archive)
	if err != nil {
		return content, err
	}
	err = b.read(ctx, blob, func(archive io.Reader) (err error) {
		content.Root, err = b.unpack(ctx, archive)
		return err
	})
	return content, err
}

func (b *builder) unpack(ctx context.Context, archive io.Reader) (store.Root, error) {
	file, isFile := archive.(io.ReaderAt)
	if !isFile {
		spooled, err := image.Spool(b.Scratch, archive)
		if err != nil {
			return store.Root{}, err
		}
		defer spooled.Close()
		file = spooled
	}
	source, err := image.FromArchive(file)
	if err != nil {
		return store.Root{}, blame(err)
	}
	return b.pull(ctx, source)
}

func (b *builder) pull(ctx context.Context, source image.Source) (store.Root, error) {
	return b.image(ctx, cacheKey("image", source.ID), source.ID, func(tree *image.Tree) (store.Root, error) {
		defaults, err := source.Flatten(ctx, tree, b.progress(ctx))
		return store.Root{User: defaults.User, Workdir: defaults.Workdir, Env: defaults.Env}, blame(err)
	})
}

// flatten gives the image the layers that steps have made.
func (b *builder) flatten(ctx context.Context) error {
	if len(b.layers) == 0 {
		return nil
	}
	base := b.content.Root.Image
	inputs := []any{"layers", base.Digest}
	for _, layer := range b.layers {
		inputs = append(inputs, layer.Digest)
	}
	made, err := b.image(ctx, cacheKey(inputs...), "the image of these steps", func(tree *image.Tree) (store.Root, error) {
		err := b.read(ctx, base, func(content io.Reader) error { return tree.Load(content, base.Digest) })
		for i := 0; i < len(b.layers) && err == nil; i++ {
			err = b.read(ctx, b.layers[i], func(content io.Reader) error {
				digest, err := tree.Apply(content)
				if err == nil && digest != "sha256:"+b.layers[i].Digest {
					err = errors.New("a cached step is damaged; build again, with force")
				}
				return blame(err)
			})
		}
		return store.Root{}, err
	})
	b.content.Root.Image, b.layers = made.Image, nil
	return err
}

// image returns the one that is cached under a key, or else the one that fill makes.
func (b *builder) image(ctx context.Context, key, description string, fill func(*image.Tree) (store.Root, error)) (store.Root, error) {
	root, found, err := b.recall(ctx, b.caller.Tenant, key)
	if found && !b.recipe.Force {
		b.log.printf(ctx, "%s is cached", description)
		return root, nil
	}
	if err != nil {
		return root, err
	}
	if err := unpacking.Acquire(ctx, 1); err != nil {
		return root, err
	}
	defer unpacking.Release(1)
	tree, err := image.NewTree(b.Scratch, image.DefaultLimits)
	if err != nil {
		return root, err
	}
	defer tree.Close()
	if root, err = fill(tree); err != nil {
		return root, err
	}
	sealed, err := tree.Seal(b.progress(ctx))
	if err != nil {
		return root, blame(err)
	}
	if root.Image, err = b.keep(ctx, sealed.Digest, sealed.Size, sealed.Reader(), b.recipe.Force); err != nil {
		return root, err
	}
	return root, b.remember(ctx, b.caller.Tenant, key, root)
}

func (b *builder) progress(ctx context.Context) image.Progress {
	return func(format string, args ...any) { b.log.printf(ctx, format, args...) }
}
