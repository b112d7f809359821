// Package vmlink is what a host and the first process of its virtual machine agree on.
package vmlink

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http/httputil"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const (
	// Init is the agent under the name by which it is that first process.
	Init = "writ-vm"
	// ModulesDir has the kernel's modules in the initramfs. They are loaded in the order of their names.
	ModulesDir = "modules"
	// Port is where the guest listens. It says its name on each connection, and the host then says which Channel that is.
	Port = 1024
	// NameSize is the length of that name.
	NameSize = 16
	// NameVariable has the first name in hexadecimal, on the kernel's command line.
	NameVariable = "writ_name"
	// MaxData is the most that one call reads from or writes to a shared file.
	MaxData = 256 << 10
)

// Channel is what a connection is for.
type Channel byte

// The channels, and how many there are.
const (
	Orders Channel = iota
	Control
	Files
	Channels
)

// The directories that a host shares.
const (
	SharedBase   = "base"
	SharedMounts = "mounts"
)

// The files of its machine that a worker gives a host.
const (
	ToolFirecracker = "firecracker"
	ToolJailer      = "jailer"
	ToolKernel      = "vmlinux"
	ToolInitramfs   = "initramfs"
	ToolKVM         = "kvm"
	ToolTun         = "tun"
)

// Firecracker's directory has this name in a host's, and in its own root. Listener is the host's end of the vsock there.
const (
	Dir      = "/vm"
	Listener = "vsock"
)

// Link carries bounded messages.
type Link struct {
	io.Closer
	out io.Writer
	in  *bufio.Reader
}

// New takes over a connection.
func New(conn io.ReadWriteCloser) *Link { return &Link{conn, conn, bufio.NewReaderSize(conn, 32<<10)} }

// Send writes a message in one piece.
func (l *Link) Send(message proto.Message) error {
	data, err := proto.MarshalOptions{}.MarshalAppend(binary.AppendUvarint(nil, uint64(proto.Size(message))), message)
	if err == nil {
		_, err = l.out.Write(data)
	}
	return err
}

// Receive reads the next message.
func (l *Link) Receive(message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: layout.MaxMessage}.UnmarshalFrom(l.in, message)
}

// SendChunks sends what a function writes, and then its end, even if the function fails.
func (l *Link) SendChunks(write func(io.Writer) error) error {
	chunks := httputil.NewChunkedWriter(l.out)
	buffered := bufio.NewWriterSize(chunks, MaxData)
	return errors.Join(write(buffered), buffered.Flush(), chunks.Close())
}

// Chunks must be read to their end before the next message.
func (l *Link) Chunks() io.Reader { return httputil.NewChunkedReader(l.in) }

var _ net.Conn = (*Stream)(nil)
