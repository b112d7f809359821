//go:build linux

// Package line carries messages and descriptors between `writ step run` and the agent.
package line

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

const (
	// Socket is where the agent listens. Every view has a /dev of its own, and only standing's has this.
	Socket = "/dev/writ"
	// Refused is the exit status when Writ itself refuses or fails.
	Refused = 125

	headerSize     = 4
	maxDescriptors = 3
)

// Line is one end of a connection. One goroutine may send while another receives.
type Line struct{ *net.UnixConn }

// Descriptors are plain numbers, because an os.File could change flags that other processes share.
type Descriptors []int

// Close closes and forgets them.
func (d *Descriptors) Close() {
	for _, fd := range *d {
		unix.Close(fd)
	}
	*d = nil
}

// Adopt takes over a socket's descriptor.
func Adopt(fd int) (Line, error) {
	file := os.NewFile(uintptr(fd), "line")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return Line{}, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return Line{}, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	return Line{socket}, nil
}

// Send leaves the descriptors open.
func (l Line) Send(message proto.Message, descriptors ...int) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > layout.MaxMessage {
		return errTooLarge
	}
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	if _, _, err = l.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(body))), rights, nil); err == nil && len(body) > 0 {
		_, err = l.Write(body)
	}
	return err
}

var errTooLarge = fmt.Errorf("the command and its environment are larger than %d MiB", layout.MaxMessage>>20)

// Receive returns the descriptors that came with the message, for the caller to close.
func (l Line) Receive(message proto.Message) (Descriptors, error) {
	header, control := make([]byte, headerSize), make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, controlSize, _, _, err := l.ReadMsgUnix(header, control)
	if err != nil {
		return nil, err
	}
	var descriptors Descriptors
	parts, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote it
	for _, part := range parts {
		rights, _ := unix.ParseUnixRights(&part) // a part of another kind has none
		descriptors = append(descriptors, rights...)
	}
	if err = l.readRest(header, n, message); err != nil {
		descriptors.Close()
	}
	return descriptors, err
}

func (l Line) readRest(header []byte, have int, message proto.Message) error {
	if _, err := io.ReadFull(l, header[have:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if size > layout.MaxMessage {
		return errTooLarge
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(l, body); err != nil {
		return err
	}
	return proto.Unmarshal(body, message)
}
