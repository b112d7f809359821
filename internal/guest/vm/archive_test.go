//go:build linux

package vm

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func tempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSavedFilesComeBackAsTheyWere(t *testing.T) {
	from, to := tempDir(t), tempDir(t)
	var first, second bytes.Buffer
	if err := errors.Join(
		os.Mkdir(from+"/dir", 0o750), os.WriteFile(from+"/dir/file", []byte("content"), 0o600), os.Chmod(from+"/dir/file", os.ModeSetuid|0o755),
		os.Link(from+"/dir/file", from+"/hard"), os.Symlink("/nowhere", from+"/link"),
		archive(&first, from, 1<<20), extract(bytes.NewReader(first.Bytes()), to), archive(&second, to, 1<<20),
	); err != nil {
		t.Fatal(err)
	}
	// gVisor finds an entry's directory by these very names.
	names := ""
	for in := tar.NewReader(bytes.NewReader(second.Bytes())); ; {
		header, err := in.Next()
		if err != nil {
			break
		}
		names += header.Name + ">" + header.Linkname + " "
	}
	if !bytes.Equal(first.Bytes(), second.Bytes()) || names != "./> ./dir/> ./dir/file> ./hard>./dir/file ./link>/nowhere " {
		t.Errorf("the archives differ, or have other names: %s", names)
	}
	if archive(io.Discard, from, 2000) == nil {
		t.Error("an archive went past its limit")
	}
}

func TestSavedFilesAreWrittenThroughNoLink(t *testing.T) {
	outside := tempDir(t)
	var saved bytes.Buffer
	out := tar.NewWriter(&saved)
	err := errors.Join(
		out.WriteHeader(&tar.Header{Name: "./link", Typeflag: tar.TypeSymlink, Linkname: outside, Uid: os.Getuid(), Gid: os.Getgid()}),
		out.WriteHeader(&tar.Header{Name: "./link/file", Typeflag: tar.TypeReg}), out.Close(),
	)
	refusal := extract(&saved, tempDir(t))
	if left, _ := os.ReadDir(outside); err != nil || refusal == nil || len(left) > 0 {
		t.Errorf("%v, %v, %v", err, refusal, left)
	}
}

func TestASparseFileComesBackSparse(t *testing.T) {
	from, to := tempDir(t), tempDir(t)
	var saved bytes.Buffer
	var status syscall.Stat_t
	if err := errors.Join(
		os.WriteFile(from+"/file", []byte("start"), 0o600), os.Truncate(from+"/file", 8<<20),
		archive(&saved, from, 16<<20), extract(&saved, to), syscall.Stat(to+"/file", &status),
	); err != nil {
		t.Fatal(err)
	}
	if status.Size != 8<<20 || status.Blocks*512 > 1<<20 {
		t.Errorf("it has %d bytes in %d blocks", status.Size, status.Blocks)
	}
}
