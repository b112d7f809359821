//go:build linux

package firecracker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

const (
	// greetPatience is how long one connection has to be answered, before another is tried.
	greetPatience = 5 * time.Second
	// attachPatience is how long a guest has to answer at all.
	attachPatience = 5 * time.Minute
	entropySize    = 64
)

var (
	errOtherListener = errors.New("another process is listening in Firecracker's place")
	errOtherGuest    = errors.New("another guest has answered on its vsock")
)

// dial connects to a socket in Firecracker's directory, and sends nothing unless the kernel says that this very Firecracker listens there.
// It is the host's child and has not been collected, so its PID is no other's. A process outside the host's namespace has none here.
func (v *vm) dial(name string) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", v.dir.Fd(), name)})
	if err != nil {
		return nil, err
	}
	err = onDescriptor(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && (int(peer.Pid) != v.process.Pid || v.exited()) {
			return errOtherListener
		}
		return err
	})
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func onDescriptor(conn *net.UnixConn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return cmp.Or(raw.Control(func(fd uintptr) { err = use(int(fd)) }), err)
}

// open returns a connection to the guest that has this name. It waits for a guest that is not listening yet, and never for an impostor to go away.
func (v *vm) open(channel vmlink.Channel, deadline time.Time) (*net.UnixConn, error) {
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		conn, err := v.dial(vmlink.Listener)
		if err != nil {
			return nil, err
		}
		if err = v.greet(conn, channel); err == nil {
			return conn, nil
		}
		if conn.Close(); errors.Is(err, errOtherGuest) {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the guest does not answer: %w", err)
		}
		time.Sleep(pause)
	}
}

func (v *vm) greet(conn net.Conn, channel vmlink.Channel) error {
	const maxLine = 32
	err := conn.SetDeadline(time.Now().Add(greetPatience))
	if err == nil {
		_, err = fmt.Fprintf(conn, "CONNECT %d\n", vmlink.Port)
	}
	// Firecracker's line, OK and a number, is followed by the guest's bytes.
	for read, last := 0, []byte{0}; err == nil && last[0] != '\n' && read < maxLine; read++ {
		_, err = conn.Read(last)
	}
	name := make([]byte, vmlink.NameSize)
	if err == nil {
		_, err = io.ReadFull(conn, name)
	}
	if err != nil {
		return err
	}
	if !bytes.Equal(name, v.name) {
		return errOtherGuest
	}
	_, err = conn.Write([]byte{byte(channel)})
	return cmp.Or(err, conn.SetDeadline(time.Time{}))
}

// attach is the only place where the guest is dialled: at a start, and after a snapshot of this host's. A connection that breaks at
// any other time ends the sandbox. The guest gets a new name each time, so that none of its copies can answer for it.
func (v *vm) attach(received *uint64) (err error) {
	var conns [vmlink.Channels]*net.UnixConn
	deadline := time.Now().Add(attachPatience)
	for channel := range vmlink.Channels {
		if conns[channel], err = v.open(channel, deadline); err != nil {
			return err
		}
	}
	if err := v.fileServer.serve(conns[vmlink.Files]); err != nil {
		return err
	}
	v.orders, v.name = vmlink.New(conns[vmlink.Orders]), random(vmlink.NameSize)
	report, err := v.order(&pb.Order{Order: &pb.Order_Attach{Attach: &pb.Attach{
		Name: v.name, UnixNanoseconds: time.Now().UnixNano(), Entropy: random(entropySize), Received: received,
	}}}, nil)
	if err != nil {
		return err
	}
	if received == nil {
		return v.control.Attach(conns[vmlink.Control], nil)
	}
	return v.control.Attach(conns[vmlink.Control], &report.Received)
}

// refusal is what a guest has reported.
type refusal []byte

func (r refusal) Error() string {
	const maxLength = 500
	return string(bytes.Map(func(c rune) rune { return max(c, ' ') }, r[:min(len(r), maxLength)]))
}

// order returns the guest's report. between, unless it is nil, moves the chunks that come before that.
func (v *vm) order(order *pb.Order, between func() error) (*pb.Report, error) {
	report, err := &pb.Report{}, v.orders.Send(order)
	if err == nil && between != nil {
		err = between()
	}
	if err == nil {
		err = v.orders.Receive(report)
	}
	if err != nil {
		v.kill()
		return nil, fmt.Errorf("the guest's first process failed: %w", err)
	}
	if len(report.GetFailure()) > 0 {
		return nil, refusal(report.GetFailure())
	}
	return report, nil
}
