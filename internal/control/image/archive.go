package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// files opens a file of an archive or a layout, and gives its size.
type files func(name string) (io.ReadCloser, int64, error)

// FromDirectory reads an OCI layout, or what docker save has written once that is unpacked.
func FromDirectory(dir *os.Root) (Source, error) {
	return files(func(name string) (io.ReadCloser, int64, error) {
		info, err := dir.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return nil, 0, fmt.Errorf("%.200q: %w", name, fs.ErrNotExist)
		}
		file, err := dir.Open(name)
		return file, info.Size(), err
	}).source()
}

// Spool copies an archive, which may be compressed, to a nameless file in dir, for FromArchive.
func Spool(dir string, archive io.Reader) (*os.File, error) {
	plain, err := Decompress(archive)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	file, err := Scratch(dir)
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, io.LimitReader(plain, DefaultLimits.Bytes+1))
	if size > DefaultLimits.Bytes {
		err = fmt.Errorf("the archive has more than %d MiB, which is the limit", DefaultLimits.Bytes>>20)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// ErrNotTar means that a file is not a tar archive, or is compressed.
var ErrNotTar = errors.New("the file is not an archive from docker save, or of an OCI layout")

// FromArchive reads the same as FromDirectory, from a tar file.
func FromArchive(file io.ReaderAt) (Source, error) {
	const maxEntries = 10_000
	whole := io.NewSectionReader(file, 0, DefaultLimits.Bytes)
	archive, contents, links := tar.NewReader(whole), map[string]*io.SectionReader{}, map[string]string{}
	for range maxEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil || len(header.Name)+len(header.Linkname) > maxPath {
			return Source{}, ErrNotTar
		}
		offset, _ := whole.Seek(0, io.SeekCurrent) // this cannot fail
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			contents[name] = io.NewSectionReader(file, offset, header.Size)
		case tar.TypeSymlink: // docker save links a layer that it has twice
			links[name] = path.Join(path.Dir(name), header.Linkname)
		}
	}
	return files(func(name string) (io.ReadCloser, int64, error) {
		content := contents[path.Clean(name)]
		if target, isLink := links[path.Clean(name)]; isLink {
			content = contents[target]
		}
		if content == nil {
			return nil, 0, fmt.Errorf("%.200q: %w", name, fs.ErrNotExist)
		}
		return io.NopCloser(io.NewSectionReader(content, 0, content.Size())), content.Size(), nil
	}).source()
}

func (open files) read(name string, into any) ([]byte, error) {
	file, _, err := open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxDocument))
	if err == nil && json.Unmarshal(data, into) != nil {
		err = fmt.Errorf("%.200q is not what an image has there", name)
	}
	return data, err
}

// saved names an image's files, as docker save does.
type saved struct {
	Config string
	Layers []string
}

func (open files) source() (Source, error) {
	var images []saved
	_, err := open.read("manifest.json", &images)
	if errors.Is(err, fs.ErrNotExist) {
		images, err = open.indexed("index.json", 0)
	}
	if err != nil {
		return Source{}, fmt.Errorf("read the archive or layout: %w", err)
	}
	if images = slices.CompactFunc(images, func(a, b saved) bool { return a.Config == b.Config }); len(images) != 1 {
		return Source{}, fmt.Errorf("there are %d images for %s, and a template is made from one", len(images), platform)
	}
	config, err := open.read(images[0].Config, &struct{}{})
	source := Source{ID: digestOf(config), config: func() ([]byte, error) { return config, nil }}
	for _, name := range images[0].Layers {
		content, size, err := open(name)
		if err != nil {
			return Source{}, err
		}
		content.Close()
		source.layers = append(source.layers, layer{size, func() (io.ReadCloser, error) {
			content, _, err := open(name)
			return content, err
		}})
	}
	return source, err
}

// indexed lists the images for this platform that an index or a manifest leads to.
func (open files) indexed(name string, depth int) (images []saved, err error) {
	const maxDepth, maxManifests, maxLayers = 2, 64, 256
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	var document struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	if _, err := open.read(name, &document); err != nil {
		return nil, err
	}
	if len(document.Layers) > maxLayers {
		return nil, fmt.Errorf("an image has at most %d layers", maxLayers)
	}
	if document.Config != nil {
		image := saved{Config: blob(*document.Config)}
		for _, described := range document.Layers {
			image.Layers = append(image.Layers, blob(described))
		}
		return []saved{image}, nil
	}
	if depth == maxDepth || len(document.Manifests) > maxManifests {
		return nil, errors.New("its index is too large")
	}
	for _, described := range document.Manifests {
		if described.Platform == nil || described.Platform.Satisfies(platform) {
			found, err := open.indexed(blob(described), depth+1)
			if err != nil {
				return nil, err
			}
			if images = append(images, found...); len(images) > maxManifests {
				return nil, errors.New("its index is too large")
			}
		}
	}
	return images, nil
}
