//go:build linux

package firecracker

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

func sparseFile(t *testing.T, size int64) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err = errors.Join(err, file.Truncate(size)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestAnEmptyDiskSatisfiesE2fsck(t *testing.T) {
	fsck, err := exec.LookPath("e2fsck")
	if err != nil {
		t.Skip("there is no e2fsck on PATH")
	}
	for _, megabytes := range []int64{16, 128, 129, 133, 4096, 20_000} {
		disk := sparseFile(t, megabytes<<20)
		if err := format(disk, megabytes<<20); err != nil {
			t.Fatal(err)
		}
		if said, err := exec.Command(fsck, "-fn", disk.Name()).CombinedOutput(); err != nil || bytes.Contains(said, []byte("? no")) {
			t.Errorf("%d MB: %v\n%s", megabytes, err, said)
		}
	}
}

func TestPackingKeepsAllButZeros(t *testing.T) {
	const size = 8 << 20
	random, want, from, to := rand.New(rand.NewPCG(1, 2)), make([]byte, size), sparseFile(t, size), sparseFile(t, size)
	for range 60 {
		data, at := bytes.Repeat([]byte{byte(random.IntN(2))}, random.IntN(20_000)), random.IntN(size)
		if _, err := from.WriteAt(data[:copy(want[at:], data)], int64(at)); err != nil {
			t.Fatal(err)
		}
	}
	var pages bytes.Buffer
	table, err := pack(&pages, from, size)
	packed := pages.Len()
	err = errors.Join(err, unpack(to, &pages, table))
	if got, _ := io.ReadAll(to); err != nil || !bytes.Equal(got, want) || packed > size/10 {
		t.Fatalf("%d bytes of pages: %v", packed, err)
	}
	for _, extents := range [][]int64{{0}, {-1, 1}, {size, 1}, {0, -1}, {4, 4, 0, 4}, {0, 1 << 62}, {0, 100}} {
		if unpack(to, bytes.NewReader(make([]byte, 8)), &pb.SparseFile{Size: size, Extents: extents}) == nil {
			t.Errorf("%v was unpacked", extents)
		}
	}
}

// The listener's process is checked first, and test/e2e tries that on real machines.
func TestW4AGuestWithAnotherNameIsToldNothing(t *testing.T) {
	v := &vm{name: random(vmlink.NameSize)}
	for name, want := range map[string]error{string(v.name): nil, string(random(vmlink.NameSize)): errOtherGuest} {
		host, guest := net.Pipe()
		heard := make(chan []byte)
		go io.WriteString(guest, "OK 1073741824\n"+name) //nolint:errcheck // the greeting fails too
		go func() { all, _ := io.ReadAll(guest); heard <- all }()
		err := v.greet(host, vmlink.Files)
		host.Close()
		if told := string(<-heard) != "CONNECT 1024\n"; !errors.Is(err, want) || told != (want == nil) {
			t.Errorf("got %v, want %v; told: %t", err, want, told)
		}
	}
}
