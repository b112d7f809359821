package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const opaque = layout.Whiteout + layout.Whiteout + ".opq"

// Decompress reads gzip, zstd or what is neither.
func Decompress(content io.Reader) (io.ReadCloser, error) {
	const maxWindow = 256 << 20
	buffered := bufio.NewReaderSize(content, 64<<10)
	switch magic, _ := buffered.Peek(4); { // the next read repeats an error
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// Apply lays a layer over the tree, and returns the digest of its tar stream.
func (t *Tree) Apply(layer io.Reader) (digest string, err error) {
	plain, err := Decompress(layer)
	if err != nil {
		return "", err
	}
	defer plain.Close()
	t.layer++
	// This bounds what is no file's content too: headers, and whatever follows the archive's end.
	hash, before := sha256.New(), t.used.Bytes
	bounded := &io.LimitedReader{R: io.TeeReader(plain, hash), N: t.limits.Bytes - before + 1}
	archive := tar.NewReader(bounded)
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); err == nil {
			if err = t.add(header, archive); err != nil {
				err = fmt.Errorf("%.200q: %s", header.Name, err.Error())
			}
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, bounded)
	}
	if t.used.Bytes = max(t.used.Bytes, t.limits.Bytes+1-bounded.N); bounded.N == 0 {
		err = t.tooLarge()
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

func (t *Tree) add(header *tar.Header, content io.Reader) error {
	if len(header.Name) > maxPath || len(header.Linkname) > maxPath {
		return errors.New("its path is too long")
	}
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	parent, name := path.Split(path.Clean("/" + header.Name))
	hidden, isWhiteout := strings.CutPrefix(name, layout.Whiteout)
	dir, err := t.resolve(parent, !isWhiteout || name == opaque)
	switch {
	case isWhiteout && (errors.Is(err, errNotDirectory) || (err == nil && !dir.is(typeDir))):
		return nil
	case err != nil:
		return err
	case name == opaque:
		for child := range dir.children {
			t.hide(dir, child)
		}
		return t.visit(1)
	case isWhiteout:
		t.hide(dir, hidden)
		return t.visit(1)
	case name == "" && header.Typeflag == tar.TypeDir:
		return nil
	case name == "":
		return errors.New("the root must be a directory")
	}
	n, err := t.newNode(header, content, dir.children[name].node)
	if err != nil || n == nil {
		delete(dir.children, name)
		return err
	}
	return t.put(dir, name, n)
}

// hide removes what earlier layers have at a name. A whiteout never hides its own layer's files, in whichever order they come.
func (t *Tree) hide(dir *node, name string) {
	t.visits++
	found := dir.children[name]
	if found.layer != t.layer {
		delete(dir.children, name)
		return
	}
	for child := range found.children {
		t.hide(found.node, child)
	}
}

// newNode returns nil for a device, which a sandbox could not open.
func (t *Tree) newNode(header *tar.Header, content io.Reader, old *node) (n *node, err error) {
	if min(header.Uid, header.Gid) < 0 || int64(max(header.Uid, header.Gid)) >= math.MaxUint32 {
		return nil, errors.New("its owner is out of range")
	}
	n = &node{mode: uint16(header.Mode & 0o7777), uid: uint32(header.Uid), gid: uint32(header.Gid), modified: max(header.ModTime.Unix(), 0)}
	switch header.Typeflag {
	case tar.TypeLink:
		return t.linked(header.Linkname)
	case tar.TypeChar, tar.TypeBlock:
		return nil, nil
	case tar.TypeDir:
		if n.mode, n.children = n.mode|typeDir, map[string]entry{}; old.is(typeDir) {
			n.children = old.children
		}
	case tar.TypeFifo:
		n.mode |= typeFIFO
	case tar.TypeSymlink:
		n.mode = typeLink | 0o777
		return n, t.fill(n, int64(len(header.Linkname)), strings.NewReader(header.Linkname))
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		n.mode |= typeFile
		err = t.fill(n, header.Size, content)
	default:
		return nil, fmt.Errorf("its type, %q, is not a file's", header.Typeflag)
	}
	for record, value := range header.PAXRecords {
		if name, isAttribute := strings.CutPrefix(record, layout.AttributeRecord); isAttribute && err == nil {
			err = t.setAttribute(n, name, value)
		}
	}
	return n, err
}

func (t *Tree) linked(target string) (*node, error) {
	parent, name := path.Split(path.Clean("/" + target))
	dir, err := t.resolve(parent, false)
	if err != nil || dir == nil || dir.children[name].node == nil || dir.children[name].is(typeDir) {
		return nil, fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", target)
	}
	return dir.children[name].node, nil
}
