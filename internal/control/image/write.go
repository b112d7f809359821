package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// Image is a tree as an EROFS file, which can be read until the tree is closed. The same files give the same bytes.
type Image struct {
	Size int64
	// Digest is its SHA-256, in hexadecimal.
	Digest string

	// Each piece is followed by zeros, up to the end of its block.
	pieces []*io.SectionReader
}

var zeros = make([]byte, blockSize)

// Reader returns the file from its start.
func (i Image) Reader() io.Reader {
	var readers []io.Reader
	for _, piece := range i.pieces {
		readers = append(readers, io.NewSectionReader(piece, 0, piece.Size()), bytes.NewReader(zeros[:blocks(piece.Size())*blockSize-piece.Size()]))
	}
	return struct{ io.Reader }{io.MultiReader(readers...)}
}

// placed is a node with its place in the image.
type placed struct {
	*node
	name   string
	parent *node
	number uint64
	links  uint32
}

// Seal finishes the tree.
func (t *Tree) Seal(report Progress) (Image, error) {
	if err := t.furnish(report); err != nil {
		return Image{}, err
	}
	order, places := t.place()
	head := make([]byte, blockSize+inodeSize, blockSize+inodeSize*(len(order)+1))
	image, next := Image{pieces: []*io.SectionReader{nil}}, blocks(int64(cap(head)))
	for _, p := range order {
		piece := t.content(p.node)
		if p.is(typeDir) {
			listing, err := list(p, places)
			if err != nil {
				return Image{}, err
			}
			piece = inMemory(listing)
		}
		described := inode{
			Format: extendedAndPlain, Mode: p.mode, Size: uint64(piece.Size()), Number: uint32(p.number),
			UID: p.uid, GID: p.gid, Modified: uint64(p.modified), Links: p.links,
		}
		if piece.Size() > 0 {
			described.Block, next = uint32(next), next+blocks(piece.Size())
			image.pieces = append(image.pieces, piece)
		}
		head = encode(head, described)
	}
	copy(head[superblockOffset:], encode(nil, superblock{
		Magic: magic, BlockBits: blockBits, Root: uint16(order[0].number), Inodes: uint64(len(order)),
		Blocks: uint32(next), InodeBlock: 1, Volume: volume(layout.ImageVersion),
	}))
	image.pieces[0], image.Size = inMemory(head), next*blockSize
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, image.Reader(), make([]byte, 256<<10))
	image.Digest = fmt.Sprintf("%x", hash.Sum(nil))
	return image, err
}

func (t *Tree) place() (order []*placed, places map[*node]*placed) {
	places = map[*node]*placed{}
	visit := func(name string, parent, n *node) {
		if places[n] == nil {
			places[n] = &placed{node: n, name: strings.Clone(path.Base(name)), parent: parent, number: uint64(len(order)+1) * inodeSize / slotSize}
			order = append(order, places[n])
		}
		if places[n].links++; n.is(typeDir) && n != t.root {
			places[parent].links++
		}
		if n.is(typeDir) {
			places[n].links++
		}
	}
	visit("/", t.root, t.root)
	t.root.walk("", visit)
	visit("", t.root, filler)
	return order, places
}

// filler is what an overlay takes for a whiteout, and so shows to nobody.
var filler = &node{mode: typeChar}

// between returns a short name that sorts between two others, or else "".
func between(low, high string) string {
	for end := 1; end < len(high); end++ {
		if high[:end] > low {
			return high[:end]
		}
	}
	return ""
}

// list fills each block with as many entries as fit, followed by their names.
func list(dir *placed, places map[*node]*placed) (listing []byte, err error) {
	children := maps.Clone(dir.children)
	children["."], children[".."] = entry{node: dir.node}, entry{node: dir.parent}
	for names := slices.Sorted(maps.Keys(children)); len(names) > 0; {
		count, used := 0, 0
		for ; count < len(names) && used+direntSize+len(names[count]) <= blockSize; count++ {
			used += direntSize + len(names[count])
		}
		// gVisor counts a block's padding as a part of its last name, which must then be a short one.
		if count < len(names) && len(names[count-1])+blockSize-used > maxName {
			short := between(names[count-1], names[count])
			if used += direntSize + len(short); short == "" || used > blockSize {
				return nil, fmt.Errorf("a directory %q has many long names that begin alike, which gVisor cannot read from an image", dir.name)
			}
			children[short], names, count = entry{node: filler}, slices.Insert(names, count, short), count+1
		}
		var text []byte
		for _, name := range names[:count] {
			child := children[name].node
			listing = encode(listing, dirent{Inode: places[child].number, NameOffset: uint16(count*direntSize + len(text)), Type: direntTypes[child.mode&typeMask]})
			text = append(text, name...)
		}
		listing = append(listing, text...)
		if count < len(names) {
			listing = append(listing, zeros[used:]...)
		}
		names = names[count:]
	}
	return listing, nil
}

func encode(to []byte, record any) []byte {
	to, _ = binary.Append(to, binary.LittleEndian, record) // each record has a fixed size
	return to
}

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
