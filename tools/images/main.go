//go:build linux

// Command images builds Writ's two container images, for this machine's processor, as one archive. It needs no Docker.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// programsDir is outside /usr, so that sandboxes do not see it, and an upgrade of Writ changes nothing that their memory maps.
const programsDir = "/opt/writ"

func main() {
	bin := flag.String("bin", "bin", "the directory of Writ's programs")
	repository := flag.String("repository", "localhost", "what the images' names start with")
	tag := flag.String("tag", "dev", "their tag")
	packages := flag.String("packages", "", "more of this machine's Debian packages for the base template, with spaces between them")
	out := flag.String("o", "images.tar", "the archive")
	flag.Parse()
	if err := build(*bin, *repository, *tag, strings.Fields(*packages), *out); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func build(bin, repository, tag string, packages []string, out string) error {
	roots, system, writ, runtimes := newLayer(), newLayer(), newLayer(), newLayer()
	err := errors.Join(
		addRoots(roots), addPackages(system, append(packages, basePackages...)), writ.copy(programsDir+"/writ", filepath.Join(bin, "writ")),
		runtimes.copy(programsDir+"/writ-host", filepath.Join(bin, "writ-host")), runtimes.copy(programsDir+"/writ-guest", filepath.Join(bin, "writ-guest")),
	)
	if err != nil {
		return err
	}
	images := map[name.Reference]v1.Image{}
	for image, parts := range map[string]struct {
		user   string
		layers []*layer
	}{"writ": {"65532", []*layer{roots, writ}}, "writ-sandbox": {"0", []*layer{roots, system, writ, runtimes}}} {
		reference, err := name.NewTag(repository + "/" + image + ":" + tag)
		if err != nil {
			return err
		}
		if images[reference], err = assemble(parts.user, parts.layers); err != nil {
			return err
		}
		fmt.Println(reference)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(out), 0o755), tarball.MultiRefWriteToFile(out, images))
}

func assemble(user string, layers []*layer) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Entrypoint: []string{programsDir + "/writ"}, Env: []string{"PATH=" + programsDir + ":/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
	})
	for i := 0; i < len(layers) && err == nil; i++ {
		image, err = mutate.AppendLayers(image, layers[i].finish())
	}
	return image, err
}
