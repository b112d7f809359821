//go:build linux

package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/share"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// machine is what outlasts a host.
type machine struct {
	name    atomic.Pointer[[]byte]
	control *vmlink.Stream
	files   *share.Client
	// base is nil under an image.
	base *share.Base
}

// connections are one host's, by channel.
type connections [vmlink.Channels]*os.File

// serve takes a new set of connections only after an order to detach.
func (m *machine) serve() error {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: vmlink.Port}), unix.Listen(listener, 16))
	}
	for err == nil {
		var host connections
		if host, err = m.accept(listener); err == nil {
			err = m.obey(host)
		}
	}
	return fmt.Errorf("serve the host: %w", err)
}

func (m *machine) accept(listener int) (host connections, err error) {
	for channel := vmlink.Channel(0); channel < vmlink.Channels; {
		fd, peer, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil {
			return host, err
		}
		conn, said := os.NewFile(uintptr(fd), "vsock"), []byte{byte(vmlink.Channels)}
		// One that the host has given up on says nothing.
		if from, _ := peer.(*unix.SockaddrVM); from != nil && from.CID == unix.VMADDR_CID_HOST {
			_, _ = conn.Write(*m.name.Load())
			_, _ = conn.Read(said)
		}
		if vmlink.Channel(said[0]) != channel {
			conn.Close()
			continue
		}
		host[channel] = conn
		channel++
	}
	return host, nil
}

func (m *machine) obey(host connections) error {
	orders := vmlink.New(host[vmlink.Orders])
	defer orders.Close()
	for {
		order, report := &pb.Order{}, &pb.Report{}
		err := orders.Receive(order)
		if err != nil {
			return err
		}
		switch given := order.GetOrder().(type) {
		case *pb.Order_Attach:
			report.Received, err = m.attach(host, given.Attach)
		case *pb.Order_Launch:
			err = m.launch(given.Launch, orders)
		case *pb.Order_Revive:
			err = m.revive(given.Revive.GetKill())
		case *pb.Order_Frozen:
			err = setFrozen(given.Frozen)
		case *pb.Order_Archive:
			err = orders.SendChunks(func(to io.Writer) error { return archive(to, upperDir, given.Archive) })
		case *pb.Order_Detach:
			m.files.Detach()
			m.control.Detach()
			return orders.Send(report)
		default:
			err = errors.New("this guest is too old for that order")
		}
		if err != nil {
			report.Failure = []byte(err.Error())
		}
		if err := orders.Send(report); err != nil {
			return err
		}
	}
}

// attach renews the name, the clock and the kernel's random numbers while all else is frozen, or has yet to start.
func (m *machine) attach(host connections, order *pb.Attach) (received uint64, err error) {
	m.name.Store(&order.Name)
	now := unix.NsecToTimespec(order.GetUnixNanoseconds())
	received = m.control.Detach()
	m.files.Attach(host[vmlink.Files])
	return received, errors.Join(unix.ClockSettime(unix.CLOCK_REALTIME, &now), reseed(order.GetEntropy()), m.control.Attach(host[vmlink.Control], order.Received))
}

func reseed(entropy []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// This is a struct rand_pool_info: bits, bytes and the bytes themselves.
	pool := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy))), uint32(len(entropy)))
	pool = append(pool, entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return os.NewSyscallError("add entropy", errno)
	}
	return os.NewSyscallError("reseed", unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0))
}

func (m *machine) revive(kill []int32) error {
	if m.base != nil {
		if err := m.base.Verify(); err != nil {
			return err
		}
	}
	return errors.Join(killNamespaces(kill), cutConnections())
}
