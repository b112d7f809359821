// Package image flattens the layers of OCI images into one EROFS file.
//
// A layer's names are only ever keys of a tree in memory, and its contents go to one nameless file.
// So no layer can write outside its image, whatever links it has.
package image

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// Limits bound all that is unpacked for one image, files that later layers remove included.
type Limits struct{ Bytes, Entries int64 }

// DefaultLimits are those of every pull, import and build.
var DefaultLimits = Limits{Bytes: 20 << 30, Entries: 1_000_000}

const (
	maxName  = 255
	maxPath  = 4095
	maxLinks = 40
)

// File types, as Linux numbers them.
const (
	typeMask = 0o170000
	typeFIFO = 0o010000
	typeChar = 0o020000
	typeDir  = 0o040000
	typeFile = 0o100000
	typeLink = 0o120000
)

// Tree is an image's files.
type Tree struct {
	limits, used Limits
	// spool has the contents of files and links, up to end.
	spool *os.File
	end   int64
	root  *node
	// layer numbers the one that is being applied.
	layer          int
	attributeBytes int
	// visits counts the names that have been looked at, which links and whiteouts can multiply.
	visits int64
}

// node is a file, which hard links give several names.
type node struct {
	mode         uint16
	uid, gid     uint32
	modified     int64
	offset, size int64
	attributes   map[string]string
	children     map[string]entry
}

type entry struct {
	*node
	// layer is the latest that has named it.
	layer int
}

func (n *node) is(kind uint16) bool { return n != nil && n.mode&typeMask == kind }

func newDir() *node { return &node{mode: typeDir | 0o755, children: map[string]entry{}} }

// Scratch makes a file in dir that goes when it is closed, or its process dies.
func Scratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "scratch-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// NewTree returns an empty one, which uses room in dir until Close.
func NewTree(dir string, limits Limits) (*Tree, error) {
	spool, err := Scratch(dir)
	return &Tree{limits: limits, spool: spool, root: newDir()}, err
}

// Close frees the tree's room.
func (t *Tree) Close() error { return t.spool.Close() }

// spend counts whole blocks, as the image will.
func (t *Tree) spend(bytes, entries int64) error {
	if bytes > t.limits.Bytes || t.used.Bytes+blocks(bytes)*blockSize > t.limits.Bytes {
		return t.tooLarge()
	}
	if t.used.Bytes, t.used.Entries = t.used.Bytes+blocks(bytes)*blockSize, t.used.Entries+entries; t.used.Entries > t.limits.Entries {
		return fmt.Errorf("the image has more than %d files, which is the limit", t.limits.Entries)
	}
	return nil
}

func (t *Tree) visit(count int64) error {
	const perEntry = 200
	if t.visits += count; t.visits > perEntry*t.limits.Entries {
		return errors.New("the image's links and whiteouts take too much work to follow")
	}
	return nil
}

func (t *Tree) tooLarge() error {
	return fmt.Errorf("the image unpacks to more than %d MiB, which is the limit", t.limits.Bytes>>20)
}

func (t *Tree) fill(n *node, size int64, content io.Reader) error {
	if err := t.spend(size, 0); err != nil {
		return err
	}
	n.offset, n.size, t.end = t.end, size, t.end+size
	_, err := io.CopyN(io.NewOffsetWriter(t.spool, n.offset), content, size)
	return err
}

func (t *Tree) content(n *node) *io.SectionReader {
	return io.NewSectionReader(t.spool, n.offset, n.size)
}

var errNotDirectory = errors.New("its path leads through a file")

// resolve follows links as if the tree were the root. It returns nil for what is missing, unless it is to make directories.
func (t *Tree) resolve(name string, create bool) (*node, error) {
	const maxDepth = 256
	trail, left, links := []*node{t.root}, strings.Split(name, "/"), 0
	for len(left) > 0 {
		if err := t.visit(1); err != nil {
			return nil, err
		}
		at, next := trail[len(trail)-1], left[0]
		child := at.children[next].node
		switch left = left[1:]; {
		case !at.is(typeDir):
			return nil, errNotDirectory
		case next == "" || next == ".":
		case next == "..":
			trail = trail[:max(len(trail)-1, 1)]
		case child.is(typeLink):
			target, err := io.ReadAll(t.content(child))
			if links++; err != nil || links > maxLinks {
				return nil, errors.Join(errors.New("its path has a loop of links"), err)
			}
			t.visits += int64(len(target) + len(left))
			if left = append(strings.Split(string(target), "/"), left...); path.IsAbs(string(target)) {
				trail = trail[:1]
			}
		case child == nil && !create:
			return nil, nil
		case len(trail) > maxDepth:
			return nil, fmt.Errorf("it is more than %d directories deep", maxDepth)
		default:
			if child == nil {
				child = newDir()
			}
			if create {
				if err := t.put(at, next, child); err != nil {
					return nil, err
				}
			}
			trail = append(trail, child)
		}
	}
	return trail[len(trail)-1], nil
}

func (t *Tree) put(dir *node, name string, n *node) error {
	if !dir.is(typeDir) {
		return errNotDirectory
	}
	if len(name) > maxName || strings.ContainsRune(name, 0) {
		return fmt.Errorf("a name has at most %d bytes, and no NUL", maxName)
	}
	if dir.children[name].node != n {
		if err := t.spend(0, 1); err != nil {
			return err
		}
	}
	dir.children[strings.Clone(name)] = entry{n, t.layer}
	return nil
}

// walk visits every name in order, parents first.
func (n *node) walk(name string, visit func(name string, parent, n *node)) {
	for _, base := range slices.Sorted(maps.Keys(n.children)) {
		child := n.children[base].node
		visit(name+"/"+base, n, child)
		child.walk(name+"/"+base, visit)
	}
}
