package substrate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	linkBuffer = 4 << 20
	// maxConsole is how much of what a guest and its kernel print is kept.
	maxConsole = 16 << 10
)

// OnOwnThread runs a function that may change its thread, which then ends.
func OnOwnThread(run func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- run()
	}()
	return <-done
}

// EnterNewNetwork moves the calling thread to an empty network namespace.
func EnterNewNetwork() (*netlink.Handle, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return netlink.NewHandle(unix.NETLINK_ROUTE)
}

// BindPacketSocket makes a packet socket the gateway's end of a link.
func BindPacketSocket(fd, device int) error {
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	// Only root may exceed the machine's ceiling for buffers.
	receive, send := unix.SO_RCVBUFFORCE, unix.SO_SNDBUFFORCE
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, receive, linkBuffer) != nil {
		receive, send = unix.SO_RCVBUF, unix.SO_SNDBUF
	}
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, receive, linkBuffer), unix.SetsockoptInt(fd, unix.SOL_SOCKET, send, linkBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: device}),
	)
}

// KeepConsole returns a pipe whose first bytes go to the host's log. It is drained for as long as the guest lives.
func KeepConsole() (*os.File, error) {
	output, console, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer output.Close()
		_, _ = io.Copy(struct{ io.Writer }{os.Stderr}, io.LimitReader(output, maxConsole))
		_, _ = io.Copy(io.Discard, output)
	}()
	return console, nil
}

// OpenPart opens a part of a snapshot, empty. It truncates only what an earlier save has written to, since ext4 makes the close of a truncated file wait for the disk.
func OpenPart(dir *os.Root, part string) (*os.File, error) {
	if status, err := dir.Stat(part); err == nil && status.Size() == 0 {
		return dir.OpenFile(part, os.O_RDWR, 0)
	}
	return dir.OpenFile(part, os.O_RDWR|os.O_TRUNC, 0)
}
