package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/recipe"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/packing"
)

// imageTemplate is the name under which writ run's own node has the image.
const imageTemplate = "image"

func (a *app) templateCommand() *cobra.Command {
	return group("template", "Make what sandboxes start from, out of OCI images and recipes",
		a.buildCommand("import NAME IMAGE", "Make a template of a registry's image, or of the archive or OCI layout at a path that starts with / or a dot",
			func(image string) (client.Recipe, string, error) {
				if strings.HasPrefix(image, "/") || strings.HasPrefix(image, ".") {
					return client.Recipe{Version: 1, Archive: image}, ".", nil
				}
				return client.Recipe{Version: 1, Image: image}, "", nil
			}),
		a.buildCommand("build NAME RECIPE", "Build a template from a recipe, whose paths start from its directory", a.readRecipe),
		a.remote("list", "List templates", a.listTemplates),
		a.remote("log BUILD", "Print a build's log, up to its end", func(ctx context.Context, c *client.Client, args []string) error {
			return a.followBuild(ctx, c, args[0])
		}),
		a.deleteCommand("NAME", "Remove templates, or their tags", (*client.Client).DeleteTemplate))
}

func (a *app) readRecipe(file string) (r client.Recipe, dir string, err error) {
	parsed, _, err := readDocument(a, file, recipe.Parse)
	if err != nil {
		return r, "", err
	}
	encoded, err := json.Marshal(parsed)
	if err == nil {
		err = json.Unmarshal(encoded, &r)
	}
	return r, filepath.Dir(file), err
}

func (a *app) buildCommand(usage, summary string, read func(argument string) (r client.Recipe, dir string, err error)) *cobra.Command {
	var force, login bool
	command := a.remote(usage, summary, func(ctx context.Context, c *client.Client, args []string) error {
		r, dir, err := read(args[1])
		if err == nil && login {
			r.Registry, err = dockerLogin(ctx, r.Image)
		}
		if err == nil {
			err = uploadInputs(ctx, c, &r, dir)
		}
		if err != nil {
			return err
		}
		r.Force = r.Force || force
		build, err := c.StartBuild(ctx, args[0], r)
		if err != nil {
			return err
		}
		a.notes.Linef("build %s", build.ID)
		return a.followBuild(ctx, c, build.ID)
	})
	command.Flags().BoolVar(&force, "force", false, "use nothing that is cached")
	command.Flags().BoolVar(&login, "login", false, "send the server your Docker credentials for the image's registry")
	return command
}

func dockerLogin(ctx context.Context, image string) (login client.RegistryLogin, err error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return login, errors.New("--login is for an image in a registry")
	}
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, reference.Context())
	if err != nil {
		return login, err
	}
	config, err := authn.Authorization(ctx, found)
	if err == nil && config.Password == "" {
		err = fmt.Errorf("--login: Docker's configuration has no password for %s", reference.Context().RegistryStr())
	}
	if err != nil {
		return login, err
	}
	return client.RegistryLogin{Username: config.Username, Password: config.Password}, nil
}

// uploadInputs replaces a recipe's paths with uploads.
func uploadInputs(ctx context.Context, c *client.Client, r *client.Recipe, dir string) (err error) {
	if archive := r.Archive; archive != "" {
		if !filepath.IsAbs(archive) {
			archive = filepath.Join(dir, archive)
		}
		if r.Archive, err = uploadImage(ctx, c, archive); err != nil {
			return err
		}
	}
	for i, step := range r.Steps {
		if step.Copy != "" && step.Files == "" {
			if r.Steps[i].Files, err = uploadPath(ctx, c, dir, step.Copy); err != nil {
				return fmt.Errorf("step %d: %w", i+1, err)
			}
		}
	}
	return nil
}

func uploadImage(ctx context.Context, c *client.Client, name string) (string, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return uploadPath(ctx, c, name, ".")
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	return uploadArchive(ctx, c, file)
}

func uploadPath(ctx context.Context, c *client.Client, dir, name string) (string, error) {
	if !fs.ValidPath(path.Clean(name)) {
		return "", fmt.Errorf("%s is not below the recipe's directory", name)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if _, err := root.Stat(name); err != nil {
		return "", err
	}
	return uploadArchive(ctx, c, packing.Tar(root, name))
}

func uploadArchive(ctx context.Context, c *client.Client, archive io.ReadCloser) (string, error) {
	defer archive.Close()
	upload, err := c.UploadBuildFiles(ctx, archive)
	return upload.ID, err
}

func (a *app) followBuild(ctx context.Context, c *client.Client, id string) error {
	build, err := c.AwaitBuild(ctx, id, func(line string) { a.notes.Linef("%s", line) })
	if err == nil {
		a.print(build, build.Name+":"+build.Tags[0])
	}
	return err
}

func (a *app) listTemplates(ctx context.Context, c *client.Client, _ []string) error {
	list, err := c.Templates(ctx)
	if err == nil {
		printList(a, list, "NAME TAG SIZE START CREATED", func(t client.Template) []string {
			size, start := humanize.Bytes(uint64(t.Size)), "cold"
			if t.Digest == "" {
				size = "on base"
			}
			if t.Warm {
				start = "warm"
			}
			return []string{t.Name, t.Tag, size, start, display.Time(t.CreatedAt)}
		})
	}
	return err
}
