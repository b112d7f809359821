package image

import "fmt"

// The part of EROFS that Writ writes: extended inodes, and the plain layout for every file, since gVisor can map no other.
// The superblock's block comes first, then the inodes, then each one's blocks.

const (
	blockBits = 12
	blockSize = 1 << blockBits

	superblockOffset = 1024
	magic            = 0xe0f5e1e2
	extendedAndPlain = 1

	// An inode's number counts slots from the start of the inodes, where one place stays empty so that none is zero.
	slotSize   = 32
	inodeSize  = 64
	direntSize = 12
)

type superblock struct {
	Magic, Checksum, Features uint32
	BlockBits, _              uint8
	Root                      uint16
	Inodes, _                 uint64
	_, Blocks, InodeBlock, _  uint32
	_                         [16]byte
	// Volume says which layout.ImageVersion this is.
	Volume [16]byte
	_      [48]byte
}

type inode struct {
	Format, _, Mode, _      uint16
	Size                    uint64
	Block, Number, UID, GID uint32
	Modified                uint64
	_, Links                uint32
	_                       [16]byte
}

type dirent struct {
	Inode      uint64
	NameOffset uint16
	Type, _    uint8
}

var direntTypes = map[uint16]uint8{typeFile: 1, typeDir: 2, typeChar: 3, typeFIFO: 5, typeLink: 7}

func blocks(size int64) int64 { return (size + blockSize - 1) / blockSize }

func volume(version int) (name [16]byte) {
	copy(name[:], fmt.Sprint("writ-", version))
	return name
}
