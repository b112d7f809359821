//go:build linux

package microvm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// A real package is prepared, and booted, by test/emulated/conformance.
func madeUpPackage(release string, modules []string) []byte {
	var payload, files bytes.Buffer
	zipped := gzip.NewWriter(&payload)
	fmt.Fprint(zipped, "\x7fELF kernel")
	zipped.Close()
	image := make([]byte, 1024)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(payload.Len()+4))
	archive := tar.NewWriter(&files)
	add := func(name string, content []byte) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = archive.Write(content)
	}
	add("./boot/vmlinuz-"+release, append(image, payload.Bytes()...))
	add("./lib/modules/x/modules.builtin", []byte("kernel/fs/ext4/ext4.ko\n"))
	for _, module := range modules {
		add("./lib/modules/x/kernel/fs/"+module+".ko", []byte("code of "+module))
	}
	archive.Close()
	return fmt.Appendf(nil, "!<arch>\n%-48s%-10d`\n2.0\n%-48s%-10d`\n%s", "debian-binary", 4, "data.tar", files.Len(), files.Bytes())
}

func prepare(t *testing.T, content []byte) error {
	name := filepath.Join(t.TempDir(), "kernel.deb")
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := PrepareKernel(t.Context(), name)
	return err
}

func TestAKernelIsPreparedOrThePackageRefusedWithItsCause(t *testing.T) {
	t.Setenv("WRIT_KERNEL", t.TempDir())
	whole := madeUpPackage("6.1.0-1", neededModules)
	for cause, content := range map[string][]byte{
		"not a Debian package": []byte("<html>"), "cut short": whole[:1000], "needs 6.1 or later": madeUpPackage("5.10.0-1", neededModules),
		`no module "virtio_mmio"`: madeUpPackage("6.12.0", neededModules[:1]), "not one for amd64": bytes.Replace(whole, []byte("HdrS"), []byte("ARMd"), 1),
		"it has no kernel": fmt.Appendf(nil, "!<arch>\n%-48s%-10d`\n", "data.tar", 0),
	} {
		if err := prepare(t, content); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := FindKernel(); !strings.Contains(fmt.Sprint(err), "writ kernel prepare") {
		t.Errorf("before any was prepared: %v", err)
	}
	if err := prepare(t, whole); err != nil {
		t.Fatal(err)
	}
	found, err := FindKernel()
	kernel, _ := os.ReadFile(found.Dir + "/vmlinux")
	initramfs, _ := os.ReadFile(found.Dir + "/initramfs")
	if err != nil || found.Release != "6.1.0-1" || string(kernel) != "\x7fELF kernel" || !bytes.Contains(initramfs, []byte("code of fuse")) || bytes.Contains(initramfs, []byte("ext4")) {
		t.Errorf("got %+v, %q, %v", found, kernel, err)
	}
}

func TestWhatIsNotFirecrackerIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for script, cause := range map[string]string{"echo hello": "does not say that it is Firecracker", "echo Firecracker v1.16.1": "not a program of its own"} {
		name := filepath.Join(t.TempDir(), "program")
		t.Setenv("WRIT_FIRECRACKER", name)
		err := os.WriteFile(name, []byte("#!/bin/sh\n"+script), 0o700)
		if _, refusal := FindFirecracker(); runtime.GOARCH == "amd64" && !strings.Contains(fmt.Sprint(refusal), cause) || err != nil {
			t.Errorf("got %v, want %q", refusal, cause)
		}
	}
	t.Setenv("WRIT_FIRECRACKER", "")
	if _, err := FindFirecracker(); !errors.Is(err, ErrNoFirecracker) {
		t.Errorf("got %v", err)
	}
}
