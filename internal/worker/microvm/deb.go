//go:build linux

package microvm

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// maxUnpacked is several times what any of Debian's kernels and its modules come to.
const maxUnpacked = 2 << 30

// keptModules are the directories that the needed modules, and theirs, lie in.
var keptModules = regexp.MustCompile(`/kernel/(drivers/(virtio|block|net)/[^/]+|(fs|lib|crypto|net/(core|ipv4|vmw_vsock))/.+)\.ko(\.\w+)?$`)

// contents are what matters in a kernel's package.
type contents struct {
	release string
	kernel  []byte
	modules map[string][]byte
	builtIn map[string]bool
}

func readPackage(ctx context.Context, name string) (contents, error) {
	found := contents{modules: map[string][]byte{}, builtIn: map[string]bool{}}
	file, err := os.Open(name)
	if err != nil {
		return found, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := findData(file)
	if err == nil {
		err = decompress(ctx, data, found.read)
	}
	if err == nil && found.kernel == nil {
		err = errors.New("it has no kernel; a package such as linux-image-cloud-amd64 only depends on the one that has")
	}
	return found, err
}

// findData returns the member of an ar archive that has a package's files.
func findData(deb io.Reader) (io.Reader, error) {
	const magic = "!<arch>\n"
	header := make([]byte, 60)
	if _, err := io.ReadFull(deb, header[:len(magic)]); err != nil || string(header[:len(magic)]) != magic {
		return nil, errors.New("it is not a Debian package")
	}
	for {
		_, err := io.ReadFull(deb, header)
		size, sizeErr := strconv.ParseInt(strings.TrimSpace(string(header[48:58])), 10, 64)
		if err != nil || sizeErr != nil {
			return nil, errors.New("the package is damaged or cut short")
		}
		if bytes.HasPrefix(header, []byte("data.tar")) {
			return io.LimitReader(deb, size), nil
		}
		_, _ = io.CopyN(io.Discard, deb, size+size%2) // the next read fails too
	}
}

func (c *contents) read(data io.Reader) error {
	for files := tar.NewReader(data); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		switch {
		case err != nil, header.Typeflag != tar.TypeReg:
		case strings.HasPrefix(path.Clean(header.Name), "boot/vmlinuz-"):
			c.release = strings.TrimPrefix(path.Base(header.Name), "vmlinuz-")
			c.kernel, err = io.ReadAll(files)
		case keptModules.MatchString(header.Name):
			c.modules[moduleName(header.Name)], err = io.ReadAll(files)
		case path.Base(header.Name) == "modules.builtin":
			for lines := bufio.NewScanner(files); lines.Scan(); {
				c.builtIn[moduleName(lines.Text())] = true
			}
		}
		if err != nil {
			return fmt.Errorf("the package is damaged or cut short: %w", err)
		}
	}
}

func uncompressed(ctx context.Context, from io.Reader) (data []byte, err error) {
	err = decompress(ctx, from, func(plain io.Reader) (err error) {
		data, err = io.ReadAll(plain)
		return err
	})
	return data, err
}

// decompress goes by the first bytes, and passes on what is not compressed. Go has no reader for all of xz.
func decompress(ctx context.Context, from io.Reader, use func(io.Reader) error) (err error) {
	buffered := bufio.NewReader(from)
	start, _ := buffered.Peek(4) // what is shorter is not compressed
	plain := io.Reader(buffered)
	switch magic := string(start); {
	case magic == "\xfd7zX":
		xz := exec.CommandContext(ctx, "xz", "--decompress", "--stdout")
		xz.Stdin = buffered
		output, err := xz.StdoutPipe()
		if err = errors.Join(err, xz.Start()); err != nil {
			return fmt.Errorf("unpacking it takes xz, from the package xz-utils: %w", err)
		}
		err = use(io.LimitReader(output, maxUnpacked))
		_, _ = io.CopyN(io.Discard, output, 1<<20) // its checksum comes last
		output.Close()
		if failure := xz.Wait(); err == nil && failure != nil {
			return fmt.Errorf("the package is damaged or cut short: xz: %w", failure)
		}
		return err
	case magic == "\x28\xb5\x2f\xfd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(buffered); err == nil {
			defer decoder.Close()
		}
		plain = decoder
	case magic == "\x02\x21\x4c\x18":
		plain = lz4.NewReader(buffered)
	case strings.HasPrefix(magic, "\x1f\x8b"):
		plain, err = gzip.NewReader(buffered)
	}
	if err != nil {
		return err
	}
	return use(io.LimitReader(plain, maxUnpacked))
}
