package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// Load fills an empty tree from what Seal has made. The digest vouches for that, so it is not checked further.
func (t *Tree) Load(content io.Reader, digest string) (err error) {
	hash := sha256.New()
	if t.end, err = io.Copy(io.MultiWriter(t.spool, hash), content); err != nil {
		return err
	}
	var super superblock
	switch err := t.decode(superblockOffset, &super); {
	case err != nil || fmt.Sprintf("%x", hash.Sum(nil)) != digest:
		return errors.New("the stored image is damaged")
	case super.Volume != volume(layout.ImageVersion):
		return errors.New("the stored image has a format that this Writ does not know: upgrade Writ")
	}
	if t.root, err = t.load(uint64(super.Root), map[uint64]*node{}); err != nil {
		return err
	}
	return errors.Join(t.spend(t.end, int64(super.Inodes)), t.loadAttributes())
}

func (t *Tree) decode(offset int64, record any) error {
	return binary.Read(io.NewSectionReader(t.spool, offset, blockSize), binary.LittleEndian, record)
}

func (t *Tree) load(number uint64, loaded map[uint64]*node) (*node, error) {
	if n := loaded[number]; n != nil {
		return n, nil
	}
	var i inode
	if err := t.decode(blockSize+int64(number)*slotSize, &i); err != nil {
		return nil, err
	}
	n := &node{mode: i.Mode, uid: i.UID, gid: i.GID, modified: int64(i.Modified), offset: int64(i.Block) * blockSize, size: int64(i.Size)}
	if loaded[number] = n; !n.is(typeDir) {
		return n, nil
	}
	listing, err := io.ReadAll(t.content(n))
	n.children, n.size = map[string]entry{}, 0
	for block := range slices.Chunk(listing, blockSize) {
		nameOffset := func(at int) int { return int(binary.LittleEndian.Uint16(block[at+8:])) }
		for at, end := nameOffset(0)-direntSize, len(block); at >= 0 && err == nil; at, end = at-direntSize, nameOffset(at) {
			if name := string(bytes.TrimRight(block[nameOffset(at):end], "\x00")); name != "." && name != ".." {
				var child *node
				if child, err = t.load(binary.LittleEndian.Uint64(block[at:]), loaded); !child.is(typeChar) {
					n.children[name] = entry{node: child}
				}
			}
		}
	}
	return n, err
}
