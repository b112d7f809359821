package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"github.com/writ-sandbox/writ/internal/testbed/images"
)

func quiet(string, ...any) {}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func flatten(t *testing.T, layers ...[]byte) (*Tree, error) {
	t.Helper()
	tree, err := NewTree(t.TempDir(), Limits{Bytes: 1 << 20, Entries: 600})
	ok(t, err)
	t.Cleanup(func() { tree.Close() })
	for i := 0; i < len(layers) && err == nil; i++ {
		_, err = tree.Apply(bytes.NewReader(layers[i]))
	}
	return tree, err
}

// listing has NAME=CONTENT for all but directories.
func (t *Tree) listing() string {
	var all []string
	t.root.walk("", func(name string, _, n *node) {
		if content, _ := io.ReadAll(t.content(n)); !n.is(typeDir) {
			all = append(all, name+"="+string(content))
		}
	})
	return strings.Join(all, " ")
}

func TestLayersReplaceAndRemove(t *testing.T) {
	file, lower := images.File, images.Layer(images.File("d/old", "1"), images.File("d/sub/old", "1"), images.Link(tar.TypeLink, "same", "d/old"))
	for want, upper := range map[string][]images.Entry{
		"/d/sub/old=1 /same=1":          {file("d/.wh.old", ""), file("missing/.wh.x", ""), file("same/.wh.x", "")},
		"/d/sub/new=2 /same=1":          {file("d/sub/new", "2"), file("d/.wh..wh..opq", "")},
		"/d/old=2 /same=1":              {file("d/old", "2"), file("d/.wh.old", ""), file("d/.wh.sub", "")},
		"/d=2 /same=1":                  {file("d", "2")},
		"/d/old=1 /d/sub/old=1 /same=1": {{Header: tar.Header{Name: "d/", Typeflag: tar.TypeDir}}, {Header: tar.Header{Name: "d/null", Typeflag: tar.TypeChar}}},
	} {
		if tree, err := flatten(t, lower, images.Layer(upper...)); err != nil || tree.listing() != want {
			t.Errorf("got %q and %v, want %q", tree.listing(), err, want)
		}
	}
}

func TestNoLayerWritesOutsideItsImage(t *testing.T) {
	outside := t.TempDir()
	ok(t, os.WriteFile(outside+"/victim", []byte("untouched"), 0o600))
	tree, err := flatten(t, images.Layer(
		images.File("../../../.."+outside+"/dots", "1"), images.File(outside+"/absolute", "2"),
		images.Link(tar.TypeSymlink, "up", "../../../.."+outside), images.File("up/linked", "3"), images.File("up/.wh.victim", ""),
	))
	ok(t, err)
	if want := fmt.Sprintf("%[1]s/absolute=2 %[1]s/dots=1 %[1]s/linked=3", outside); !strings.Contains(tree.listing(), want) {
		t.Errorf("the image has %q", tree.listing())
	}
	if _, err := tree.Apply(bytes.NewReader(images.Layer(images.Link(tar.TypeLink, "stolen", outside+"/victim")))); err == nil {
		t.Error("a hard link reached a file of the machine")
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || entries[0].Name() != "victim" {
		t.Errorf("the machine's directory has %v", entries)
	}
}

func TestHostileLayersAreRefused(t *testing.T) {
	compress := func(wrap func(io.Writer) io.WriteCloser, data []byte) []byte {
		var packed bytes.Buffer
		writer := wrap(&packed)
		_, err := writer.Write(data)
		ok(t, err)
		ok(t, writer.Close())
		return packed.Bytes()
	}
	gzipped := func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }
	zstandard := func(w io.Writer) io.WriteCloser { writer, _ := zstd.NewWriter(w); return writer }
	many := func(count int, format, content string) (entries []images.Entry) {
		for i := range count {
			entries = append(entries, images.File(fmt.Sprintf(format, i), content))
		}
		return entries
	}
	half, unowned := images.Layer(images.File("f", strings.Repeat("0", 600<<10))), images.File("f", "")
	unowned.Uid = 1 << 32
	for _, c := range []struct {
		want   string
		layers [][]byte
	}{
		{"more than 1 MiB", [][]byte{compress(gzipped, half), compress(zstandard, half)}},
		{"more than 1 MiB", [][]byte{compress(gzipped, append(images.Layer(), make([]byte, 2<<20)...))}},
		{"more than 1 MiB", [][]byte{images.Layer(many(300, "%d", "a byte takes a block")...)}},
		{"more than 600 files", [][]byte{images.Layer(many(200, "%d/a/b/c", "")...)}},
		{"loop of links", [][]byte{images.Layer(images.Link(tar.TypeSymlink, "a", "a"), images.File("a/f", ""))}},
		{"too much work", [][]byte{images.Layer(append(many(500, "%d", ""), slices.Repeat([]images.Entry{images.File(opaque, "")}, 300)...)...)}},
		{"directories deep", [][]byte{images.Layer(images.File(strings.Repeat("d/", 300)+"f", ""))}},
		{"not a file of the image", [][]byte{images.Layer(images.File("d/f", ""), images.Link(tar.TypeLink, "d/loop", "d"))}},
		{"through a file", [][]byte{images.Layer(images.File("f", ""), images.File("f/g", ""))}},
		{"root must be", [][]byte{images.Layer(images.Link(tar.TypeSymlink, ".", "/etc"))}},
		{"at most 255", [][]byte{images.Layer(images.File(strings.Repeat("n", 256), ""))}},
		{"out of range", [][]byte{images.Layer(unowned)}},
		{"unexpected EOF", [][]byte{half[:1000]}},
	} {
		if _, err := flatten(t, c.layers...); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnImageLoadsAsItWasSealed(t *testing.T) {
	marked := images.File("marked", "1")
	marked.PAXRecords = map[string]string{"SCHILY.xattr.user.kept": "\x00\xff", "SCHILY.xattr.trusted.overlay.opaque": "y"}
	entries := []images.Entry{marked, images.Link(tar.TypeLink, "again", "marked"), images.Link(tar.TypeSymlink, "tmp", "/etc"), images.File(".writ/finished", "")}
	for i := range 400 {
		entries = append(entries, images.File(fmt.Sprintf("many/-%d%s", i, strings.Repeat("n", i/2)), ""))
	}
	tree, err := flatten(t, images.Layer(entries...))
	ok(t, err)
	sealed, err := tree.Seal(quiet)
	ok(t, err)
	if all := tree.listing(); strings.Contains(all, "finished") || strings.Contains(all, "opaque") || !strings.Contains(all, "user.kept") || !strings.Contains(all, "/tmp/.writ") {
		t.Errorf("the image has %.600q", all)
	}

	loaded, _ := flatten(t)
	if loaded.Load(io.MultiReader(sealed.Reader(), strings.NewReader("more")), sealed.Digest) == nil {
		t.Error("a damaged image was loaded")
	}
	loaded, _ = flatten(t)
	ok(t, loaded.Load(sealed.Reader(), sealed.Digest))
	if again, err := loaded.Seal(quiet); err != nil || again.Digest != sealed.Digest {
		t.Errorf("it has changed: %v", err)
	}
}

func TestALayerMustHaveItsDigest(t *testing.T) {
	made, err := images.New(v1.Config{}, images.Layer(images.File("f", "genuine")))
	ok(t, err)
	var saved bytes.Buffer
	ok(t, tarball.Write(name.MustParseReference("test.invalid/image"), made, &saved))
	for content, genuine := range map[string]bool{"genuine": true, "changed": false} {
		source, err := FromArchive(bytes.NewReader(bytes.Replace(saved.Bytes(), []byte("genuine"), []byte(content), 1)))
		ok(t, err)
		tree, _ := flatten(t)
		if _, err := source.Flatten(context.Background(), tree, quiet); (err == nil) != genuine {
			t.Errorf("%s: %v", content, err)
		}
	}
}
