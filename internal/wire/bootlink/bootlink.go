//go:build linux

// Package bootlink is the socket over which a worker starts a host. Until the
// worker releases it, the host ends when that socket does.
package bootlink

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

// What a host inherits from its worker.
const (
	LinkFD    = 3
	JournalFD = 4
	LeaseFD   = 5
)

// BridgeSocket is where a host listens, in the directory that it is given.
const BridgeSocket = "bridge.sock"

const maxMessage = 128 << 10

// Link is one end.
type Link struct{ *net.UnixConn }

// New returns the worker's end, and the file to give the host.
func New() (Link, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Link{}, nil, err
	}
	far := os.NewFile(uintptr(ends[1]), "boot link")
	passErr := unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	link, err := Adopt(ends[0])
	return link, far, errors.Join(passErr, err)
}

// Adopt takes over a descriptor.
func Adopt(fd int) (Link, error) {
	file := os.NewFile(uintptr(fd), "boot link")
	defer file.Close()
	conn, err := net.FileConn(file)
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return Link{}, errors.Join(errors.New("there is no worker on the boot link"), err)
	}
	return Link{socket}, nil
}

// Send sends a message. If pid is not zero, the kernel tells the receiver that process's number in its own namespace.
func (l Link) Send(message proto.Message, pid int) error {
	data, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	var credentials []byte
	if pid != 0 {
		credentials = unix.UnixCredentials(&unix.Ucred{Pid: int32(pid), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())})
	}
	_, _, err = l.WriteMsgUnix(data, credentials, nil)
	return err
}

// Receive reads a message, and the PID that came with it.
func (l Link) Receive(message proto.Message) (pid int, err error) {
	data, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	n, controlSize, _, _, err := l.ReadMsgUnix(data, control)
	if n <= 0 {
		return 0, errors.Join(io.ErrUnexpectedEOF, err)
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
		if credentials, err := unix.ParseUnixCredentials(&messages[0]); err == nil {
			pid = int(credentials.Pid)
		}
	}
	return pid, proto.Unmarshal(data[:n], message)
}

// Release lets the host outlive this worker.
func (l Link) Release() error {
	_, err := l.Write([]byte{1})
	return errors.Join(err, l.Close())
}

// AwaitRelease returns false if the worker went away without releasing the host.
func (l Link) AwaitRelease() bool {
	defer l.Close()
	n, _ := l.Read(make([]byte, 1))
	return n == 1
}
