package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/writ-sandbox/writ/client"
)

// madeUpSandbox lists whatever a test wants. Each file holds its own path, and one named "broken" breaks off.
type madeUpSandbox struct {
	Remote
	dirs map[string][]client.FileInfo
}

func (s madeUpSandbox) Stat(_ context.Context, path string) (client.FileInfo, error) {
	if _, isDir := s.dirs[path]; isDir {
		return dirEntry(path), nil
	}
	return fileEntry(path), nil
}

func (s madeUpSandbox) List(_ context.Context, path string) (client.Listing, error) {
	if strings.HasPrefix(path, "/endless") {
		return client.Listing{Items: []client.FileInfo{dirEntry("d")}}, nil
	}
	return client.Listing{Items: s.dirs[path], Truncated: path == "/huge"}, nil
}

func (madeUpSandbox) Read(_ context.Context, path string) (io.ReadCloser, error) {
	if strings.HasSuffix(path, "broken") {
		return io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
	}
	return io.NopCloser(strings.NewReader(path)), nil
}

func dirEntry(path string) client.FileInfo {
	return client.FileInfo{Path: path, Type: typeDirectory, Mode: 0o555}
}

func fileEntry(path string) client.FileInfo {
	return client.FileInfo{Path: path, Type: typeFile, Mode: 0o4700 | uint32(fs.ModeSetuid)}
}

func linkEntry(path, target string) client.FileInfo {
	return client.FileInfo{Path: path, Type: typeLink, Link: target}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// requireTree compares all below dir, as NAME/, NAME=CONTENT and NAME->TARGET.
func requireTree(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(filepath.Join(dir, name)); notLink == nil {
			got = append(got, name+"->"+target)
		} else if content, notFile := os.ReadFile(filepath.Join(dir, name)); notFile == nil {
			got = append(got, name+"="+string(content))
		} else if name != "." {
			got = append(got, name+"/")
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDownloadKeepsOnlyLinksThatStayInside(t *testing.T) {
	dir := t.TempDir()
	report, err := Download(t.Context(), madeUpSandbox{dirs: map[string][]client.FileInfo{
		"/out": {
			fileEntry("/../../a"), dirEntry("/out/d"), linkEntry("/out/here", "."), {Path: "/out/fifo", Type: "other"},
			linkEntry("/out/abs", "/etc"), linkEntry("/out/up", ".."), linkEntry("/out/chain", "here/.."), linkEntry("/out/dot", "./.."),
		},
		"/out/d": {linkEntry("/out/d/back", "../a"), linkEntry("/out/d/far", "../../x")},
	}}, "/out", dir)
	must(t, err)
	requireTree(t, dir, "out/", "out/a=/out/a", "out/d/", "out/d/back->../a", "out/here->.")
	if report.Files != 1 || len(report.Skipped) != 6 {
		t.Errorf("got %+v", report)
	}
	if info, err := os.Stat(filepath.Join(dir, "out/a")); err != nil || info.Mode() != 0o700 {
		t.Errorf("got %v, %v; want the permissions without setuid", info, err)
	}
}

func TestDownloadWritesThroughNoLink(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(
		os.Mkdir(dir+"/out", 0o755), os.WriteFile(dir+"/precious", []byte("kept"), 0o600),
		os.Symlink("../precious", dir+"/out/a"), os.Symlink("..", dir+"/out/d"),
	))
	_, err := Download(t.Context(), madeUpSandbox{dirs: map[string][]client.FileInfo{
		"/out": {fileEntry("a"), dirEntry("d")}, "/out/d": {fileEntry("precious")},
	}}, "/out", dir)
	if err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("got %v", err)
	}
	requireTree(t, dir, "out/", "out/a=/out/a", "out/d->..", "precious=kept")
}

func TestDownloadRefusesWhatItCannotCopyWhole(t *testing.T) {
	sandbox := madeUpSandbox{dirs: map[string][]client.FileInfo{"/dots": {dirEntry("/dots/..")}, "/blank": {fileEntry("")}, "/huge": nil, "/endless": nil}}
	for source, want := range map[string]string{"/dots": "file's name", "/blank": "file's name", "/huge": "too many", "/endless": "deep"} {
		if _, err := Download(t.Context(), sandbox, source, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestBrokenDownloadKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/report", []byte("old"), 0o600))
	if _, err := Download(t.Context(), madeUpSandbox{}, "/broken", dir+"/report"); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	requireTree(t, dir, "report=old")

	_, err := Download(t.Context(), madeUpSandbox{}, "/whole", dir+"/report")
	must(t, err)
	requireTree(t, dir, "report=/whole")
	if info, err := os.Stat(dir + "/report"); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want the old file's mode", info, err)
	}
}

func TestPreparedFileIgnoresASwappedDirectory(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(os.Mkdir(dir+"/logs", 0o755), os.Mkdir(dir+"/elsewhere", 0o755)))
	file, err := PrepareFile(dir + "/logs/ledger")
	must(t, err)
	defer file.Close()
	must(t, errors.Join(os.Rename(dir+"/logs", dir+"/moved"), os.Symlink("elsewhere", dir+"/logs")))
	must(t, file.Fill(strings.NewReader("entries"), 0o600))
	requireTree(t, dir, "elsewhere/", "logs->elsewhere", "moved/", "moved/ledger=entries")
}
