//go:build linux

package firecracker

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var zeroPage = make([]byte, 4096)

// pack writes those of a file's pages that are not zero, so that a snapshot costs what the guest has used and not what it may.
func pack(to io.Writer, file *os.File, size int64) (*pb.SparseFile, error) {
	packed, out, buffer := &pb.SparseFile{Size: size}, bufio.NewWriterSize(to, 1<<20), make([]byte, 256<<10)
	for at := int64(0); ; {
		var err error
		if at, err = file.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) || err == nil && at >= size {
			return packed, out.Flush()
		} else if err != nil {
			return nil, err
		}
		piece := buffer[:min(int64(len(buffer)), size-at)]
		if _, err := file.ReadAt(piece, at); err != nil {
			return nil, err
		}
		for page := range slices.Chunk(piece, len(zeroPage)) {
			length := int64(len(page))
			if !bytes.Equal(page, zeroPage[:length]) {
				if _, err := out.Write(page); err != nil {
					return nil, err
				}
				if last := len(packed.Extents) - 1; last > 0 && packed.Extents[last-1]+packed.Extents[last] == at {
					packed.Extents[last] += length
				} else {
					packed.Extents = append(packed.Extents, at, length)
				}
			}
			at += length
		}
	}
}

func unpack(file *os.File, from io.Reader, packed *pb.SparseFile) error {
	end, buffer := int64(0), make([]byte, 256<<10)
	for extent := range slices.Chunk(packed.GetExtents(), 2) {
		if len(extent) != 2 || extent[0] < end || extent[1] <= 0 || extent[1] > packed.GetSize()-extent[0] {
			return errors.New("the snapshot's table of pages is malformed")
		}
		if n, err := io.CopyBuffer(io.NewOffsetWriter(file, extent[0]), io.LimitReader(from, extent[1]), buffer); n != extent[1] {
			return errors.Join(errors.New("the snapshot's pages cannot be unpacked"), err)
		}
		end = extent[0] + extent[1]
	}
	return nil
}
