// Package images makes OCI images for tests and benchmarks, of this machine's own programs.
package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Entry is a header with its content.
type Entry struct {
	tar.Header
	Content string
}

// File is one that anybody can read and run.
func File(name, content string) Entry {
	return Entry{tar.Header{Name: name, Mode: 0o755, Typeflag: tar.TypeReg}, content}
}

// Link is a tar.TypeSymlink or a tar.TypeLink.
func Link(kind byte, name, target string) Entry {
	return Entry{Header: tar.Header{Name: name, Linkname: target, Typeflag: kind}}
}

// Layer is the entries' tar archive. It panics at one that no archive can have.
func Layer(entries ...Entry) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, entry := range entries {
		entry.Size = int64(len(entry.Content))
		headerErr := archive.WriteHeader(&entry.Header)
		if _, err := io.WriteString(archive, entry.Content); errors.Join(headerErr, err) != nil {
			panic(errors.Join(headerErr, err))
		}
	}
	archive.Close()
	return layer.Bytes()
}

var library = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// Programs is a layer with some of this machine's in /usr/bin, and their libraries.
func Programs(names ...string) ([]byte, error) {
	entries, libraries := []Entry{Link(tar.TypeSymlink, "bin", "usr/bin")}, []string(nil)
	add := func(from, to string) error {
		content, err := os.ReadFile(from)
		entries = append(entries, File(to, string(content)))
		return err
	}
	for _, name := range names {
		program, err := exec.LookPath(name)
		if err = errors.Join(err, add(program, path.Join("usr/bin", name))); err != nil {
			return nil, err
		}
		needs, _ := exec.Command("ldd", program).Output() // it fails for a static one
		for _, match := range library.FindAllSubmatch(needs, -1) {
			libraries = append(libraries, string(match[1]))
		}
	}
	slices.Sort(libraries)
	for _, name := range slices.Compact(libraries) {
		if err := add(name, name[1:]); err != nil {
			return nil, err
		}
	}
	return Layer(entries...), nil
}

// New makes an image for this machine of layers that are not compressed.
func New(config v1.Config, layers ...[]byte) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	for i := 0; i < len(layers) && err == nil; i++ {
		image, err = mutate.AppendLayers(image, static.NewLayer(layers[i], types.DockerUncompressedLayer))
	}
	return image, err
}
