//go:build linux

package microvm

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/wire/cpio"
	"github.com/writ-sandbox/writ/internal/wire/durable"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

const (
	kernelFormat = 1
	// kernelFile describes the others in its directory, and is written last.
	kernelFile = "kernel.json"
)

// neededModules come with those that they depend on. ext4 and EROFS find crc32c by its name, so it is first.
var neededModules = []string{"crc32c_generic", "virtio_mmio", "virtio_blk", "virtio_net", "vmw_vsock_virtio_transport", "ext4", "erofs", "overlay", "fuse", "tcp_diag"}

// oldestKernel has the Landlock and the control groups that keep steps apart.
var oldestKernel = []int{6, 1}

// Kernel is one that has been prepared for guests.
type Kernel struct {
	Dir     string `json:"-"`
	Version int    `json:"version"`
	Release string `json:"release"`
}

// kernelDir is WRIT_KERNEL, or else in the user's cache.
func kernelDir() (string, error) {
	if dir := os.Getenv("WRIT_KERNEL"); dir != "" {
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w, nor is WRIT_KERNEL", err)
	}
	return filepath.Join(cache, "writ", "kernel"), nil
}

// FindKernel returns the one that PrepareKernel has left.
func FindKernel() (k Kernel, err error) {
	if k.Dir, err = kernelDir(); err != nil {
		return k, err
	}
	data, err := os.ReadFile(filepath.Join(k.Dir, kernelFile))
	for _, name := range []string{vmlink.ToolKernel, vmlink.ToolInitramfs} {
		if err == nil {
			_, err = os.Stat(filepath.Join(k.Dir, name))
		}
	}
	if err != nil || json.Unmarshal(data, &k) != nil || k.Version != kernelFormat {
		return k, fmt.Errorf("%s has no guest kernel for this Writ; writ kernel prepare makes one", k.Dir)
	}
	return k, nil
}

// PrepareKernel takes a kernel and its modules from Debian's package. Nothing of the package is run.
func PrepareKernel(ctx context.Context, deb string) (k Kernel, err error) {
	if k.Dir, err = kernelDir(); err != nil {
		return k, err
	}
	found, err := readPackage(ctx, deb)
	if err != nil {
		return k, fmt.Errorf("%s: %w", deb, err)
	}
	var major, minor int
	if _, _ = fmt.Sscanf(found.release, "%d.%d", &major, &minor); slices.Compare([]int{major, minor}, oldestKernel) < 0 {
		return k, fmt.Errorf("%s has Linux %.40q, and a guest needs %d.%d or later", deb, found.release, oldestKernel[0], oldestKernel[1])
	}
	kernel, err := uncompressedKernel(ctx, found.kernel)
	if err != nil {
		return k, fmt.Errorf("%s: %w", deb, err)
	}
	modules := &loadOrder{contents: found, entries: []cpio.Entry{{Name: vmlink.ModulesDir, Mode: cpio.Dir}}, seen: map[string]bool{}}
	if err := modules.add(ctx, neededModules); err != nil {
		return k, fmt.Errorf("%s: %w", deb, err)
	}
	k.Version, k.Release = kernelFormat, found.release
	var initramfs bytes.Buffer
	description, err := json.Marshal(k)
	err = errors.Join(err, cpio.Write(&initramfs, modules.entries), os.MkdirAll(k.Dir, 0o755), os.RemoveAll(filepath.Join(k.Dir, kernelFile)))
	for i, content := range [][]byte{kernel, initramfs.Bytes(), description} {
		if name := filepath.Join(k.Dir, []string{vmlink.ToolKernel, vmlink.ToolInitramfs, kernelFile}[i]); err == nil {
			// Root's Firecracker reads it as nobody.
			err = errors.Join(durable.Replace(name, content), os.Chmod(name, 0o644))
		}
	}
	return k, err
}

// uncompressedKernel takes the ELF file out of a bzImage, whose header says where it is. Its size follows it.
func uncompressedKernel(ctx context.Context, image []byte) ([]byte, error) {
	const setupSectors, signature, payloadOffset, payloadLength, sector = 0x1f1, 0x202, 0x248, 0x24c, 512
	if len(image) < payloadLength+4 || !bytes.HasPrefix(image[signature:], []byte("HdrS")) {
		return nil, errors.New("its kernel is not one for amd64")
	}
	start := (int64(image[setupSectors])+1)*sector + int64(binary.LittleEndian.Uint32(image[payloadOffset:]))
	length := max(int64(binary.LittleEndian.Uint32(image[payloadLength:]))-4, 0)
	kernel, err := uncompressed(ctx, io.NewSectionReader(bytes.NewReader(image), start, length))
	if err != nil || !bytes.HasPrefix(kernel, []byte("\x7fELF")) {
		return nil, errors.Join(errors.New("its kernel cannot be unpacked"), err)
	}
	return kernel, nil
}

// loadOrder lists modules after those that they depend on.
type loadOrder struct {
	contents
	entries []cpio.Entry
	seen    map[string]bool
}

func (o *loadOrder) add(ctx context.Context, names []string) error {
	for _, name := range names {
		if name = moduleName(name); o.seen[name] || o.builtIn[name] {
			continue
		}
		o.seen[name] = true
		if o.modules[name] == nil {
			return fmt.Errorf("it has no module %.60q", name)
		}
		module, err := uncompressed(ctx, bytes.NewReader(o.modules[name]))
		if err == nil {
			err = o.add(ctx, dependencies(module))
		}
		if err != nil {
			return err
		}
		o.entries = append(o.entries, cpio.Entry{Name: fmt.Sprintf("%s/%02d-%s", vmlink.ModulesDir, len(o.entries), name), Mode: cpio.File, Content: module})
	}
	return nil
}

// dependencies are in a module's section .modinfo, which is a series of strings.
func dependencies(module []byte) []string {
	var info []byte
	if file, err := elf.NewFile(bytes.NewReader(module)); err == nil && file.Section(".modinfo") != nil {
		info, _ = file.Section(".modinfo").Data() // the guest then refuses the module
	}
	_, list, _ := strings.Cut("\x00"+string(info), "\x00depends=")
	list, _, _ = strings.Cut(list, "\x00")
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(filepath.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}
