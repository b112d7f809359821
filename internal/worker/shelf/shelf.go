// Package shelf moves the parts of snapshots between a worker's files and where they are kept. No part is ever in memory whole.
package shelf

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Shelf is where parts are kept.
type Shelf interface {
	// Put returns once the part would outlast a crash.
	Put(ctx context.Context, snapshot, part string, file *os.File, size int64) error
	// Get makes a file, which must only be read. It fails with fs.ErrNotExist if the part is missing.
	Get(ctx context.Context, snapshot string, part *pb.Part, to string) error
}

// Damage is the error of a part that is not what its manifest says.
type Damage struct{ Snapshot, Part, How string }

func (d *Damage) Error() string {
	return fmt.Sprintf("snapshot %s is damaged: its part %s %s", d.Snapshot, d.Part, d.How)
}

// Store puts a file on the shelf, and describes it for the manifest.
func Store(ctx context.Context, to Shelf, snapshot, name string, file *os.File) (*pb.Part, error) {
	status, err := file.Stat()
	if err != nil {
		return nil, err
	}
	part := &pb.Part{Name: name, Size: status.Size()}
	var hashing errgroup.Group
	hashing.Go(func() (err error) {
		part.Sha256, err = digest(file, status.Size())
		return err
	})
	err = to.Put(ctx, snapshot, name, file, status.Size())
	return part, cmp.Or(err, hashing.Wait())
}

// Describe is what Store would say of a file.
func Describe(name, path string) (*pb.Part, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	status, err := file.Stat()
	if err != nil {
		return nil, err
	}
	sum, err := digest(file, status.Size())
	return &pb.Part{Name: name, Size: status.Size(), Sha256: sum}, err
}

// Fetch takes a part from the shelf. Nothing may rely on it before Verify.
func Fetch(ctx context.Context, from Shelf, snapshot string, part *pb.Part, to string) error {
	err := from.Get(ctx, snapshot, part, to)
	if errors.Is(err, fs.ErrNotExist) {
		return &Damage{snapshot, part.GetName(), "is missing"}
	}
	return err
}

// Verify holds a fetched part to its manifest.
func Verify(snapshot string, part *pb.Part, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, err := digest(file, part.GetSize()+1)
	if err == nil && !bytes.Equal(sum, part.GetSha256()) {
		return &Damage{snapshot, part.GetName(), "is not as it was saved"}
	}
	return err
}

// Same reports whether two files can be read, and have the same content.
func Same(a, b string) bool {
	one, oneErr := os.Open(a)
	if oneErr != nil {
		return false
	}
	defer one.Close()
	other, otherErr := os.Open(b)
	if otherErr != nil {
		return false
	}
	defer other.Close()
	for these, those := make([]byte, 256<<10), make([]byte, 256<<10); oneErr == nil && otherErr == nil; {
		var n, m int
		n, oneErr = one.Read(these)
		m, otherErr = other.Read(those)
		if !bytes.Equal(these[:n], those[:m]) {
			return false
		}
	}
	return errors.Is(oneErr, io.EOF) && errors.Is(otherErr, io.EOF)
}

func digest(file *os.File, limit int64) ([]byte, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, io.NewSectionReader(file, 0, limit), make([]byte, 256<<10))
	return hash.Sum(nil), err
}
