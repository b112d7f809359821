//go:build linux

package firecracker

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
)

// The part of ext4 that an empty disk needs, so that no mkfs has to be installed. It has no journal, since it never outlives
// its machine, and no spare superblocks. Each group starts with its two bitmaps and its inodes, which the kernel fills in as it needs them.
const (
	blockSize      = 4096
	groupBlocks    = 8 * blockSize
	groupInodes    = 8192
	inodeSize      = 256
	groupOverhead  = 2 + groupInodes*inodeSize/blockSize
	descriptorSize = 32
	rootInode      = 2
	// lostInode is lost+found's, and the first that is not reserved.
	lostInode = 11

	inodesUnused, blocksUnused, tableZeroed = 1, 2, 4
)

// record is a structure of ext4's: values of fixed sizes, by their offsets.
type record map[int]any

func (r record) encode(size int) []byte {
	data := make([]byte, size)
	for offset, value := range r {
		_, _ = binary.Encode(data[offset:], binary.LittleEndian, value) // each fits
	}
	return data
}

// format writes to a file that reads as zeros.
func format(disk *os.File, size int64) (err error) {
	blocks := uint32(min(size/blockSize, 1<<32-groupBlocks))
	if rest := blocks % groupBlocks; rest < 2*groupOverhead {
		blocks -= rest
	}
	write := func(block uint32, offset int, data []byte) {
		_, failure := disk.WriteAt(data, int64(block)*blockSize+int64(offset))
		err = errors.Join(err, failure)
	}
	groups, id := (blocks+groupBlocks-1)/groupBlocks, random(16)
	// The first group has the superblock and the descriptors before all that, and two directories after it.
	head := 1 + (groups*descriptorSize+blockSize-1)/blockSize
	var descriptors []byte
	free := uint32(0)
	for group := range groups {
		start, length := group*groupBlocks, min(groupBlocks, blocks-group*groupBlocks)
		used, inodes, dirs, flags := uint32(groupOverhead), uint16(groupInodes), uint16(0), uint16(inodesUnused|blocksUnused|tableZeroed)
		if group == 0 {
			start, used, inodes, dirs, flags = head, head+groupOverhead+2, groupInodes-lostInode, 2, tableZeroed
			write(start+1, 0, bitmap(lostInode, groupInodes))
		}
		if group == 0 || group == groups-1 {
			flags &^= blocksUnused
			write(start, 0, bitmap(used, length))
		}
		descriptor := record{0: start, 4: start + 1, 8: start + 2, 12: uint16(length - used), 14: inodes, 16: dirs, 18: flags, 28: inodes}.encode(descriptorSize - 2)
		descriptors = binary.LittleEndian.AppendUint16(append(descriptors, descriptor...), crc16(slices.Concat(id, record{0: group}.encode(4), descriptor)))
		free += length - used
	}
	write(1, 0, descriptors)
	for i, dir := range []struct {
		inode uint32
		links uint16
		names []string
	}{{rootInode, 3, []string{".", "..", "lost+found"}}, {lostInode, 2, []string{".", ".."}}} {
		const directory, sector = 0o40755, 512
		block := head + groupOverhead + uint32(i)
		write(head+2, int(dir.inode-1)*inodeSize, record{0: uint16(directory), 4: uint32(blockSize), 26: dir.links, 28: uint32(blockSize / sector), 40: block}.encode(inodeSize))
		write(block, 0, listing(dir.names, []uint32{dir.inode, rootInode, lostInode}))
	}
	write(0, 1024, superblock(blocks, free, groups*groupInodes, id))
	return err
}

func superblock(blocks, free, inodes uint32, id []byte) []byte {
	const (
		magic, clean, carryOn, dynamic, halfMD4, signedHash, logBlockSize = 0xef53, 1, 1, 1, 1, 1, 2

		compatible   = 0x8 | 0x20 | 0x200                   // ext_attr, dir_index, sparse_super2
		incompatible = 0x2 | 0x40                           // filetype, extent
		readOnly     = 0x1 | 0x2 | 0x8 | 0x10 | 0x20 | 0x40 // sparse_super, large_file, huge_file, uninit_bg, dir_nlink, extra_isize
	)
	return record{
		0x00: inodes, 0x04: blocks, 0x0c: free, 0x10: inodes - lostInode, 0x18: uint32(logBlockSize), 0x1c: uint32(logBlockSize),
		0x20: uint32(groupBlocks), 0x24: uint32(groupBlocks), 0x28: uint32(groupInodes), 0x36: int16(-1),
		0x38: uint16(magic), 0x3a: uint16(clean), 0x3c: uint16(carryOn), 0x4c: uint32(dynamic), 0x54: uint32(lostInode), 0x58: uint16(inodeSize),
		0x5c: uint32(compatible), 0x60: uint32(incompatible), 0x64: uint32(readOnly), 0x68: id, 0xec: random(16), 0xfc: uint8(halfMD4), 0x160: uint32(signedHash),
	}.encode(1024)
}

// bitmap has the first bits set, and those past the length.
func bitmap(used, length uint32) []byte {
	bits := make([]byte, blockSize)
	for i := range uint32(8 * blockSize) {
		if i < used || i >= length {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return bits
}

// listing has subdirectories with short names. The last entry takes the rest of the block.
func listing(names []string, inodes []uint32) (block []byte) {
	const header, directory = 8, 2
	for i, name := range names {
		length := header + (len(name)+3)&^3
		if i == len(names)-1 {
			length = blockSize - len(block)
		}
		block = append(block, record{0: inodes[i], 4: uint16(length), 6: uint8(len(name)), 7: uint8(directory), header: []byte(name)}.encode(length)...)
	}
	return block
}

func crc16(data []byte) uint16 {
	sum := uint16(0xffff)
	for _, b := range data {
		sum ^= uint16(b)
		for range 8 {
			sum = sum>>1 ^ 0xa001*(sum&1)
		}
	}
	return sum
}
