//go:build linux

package node

import (
	"crypto/tls"
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// sniffer gives TLS to the connections that begin with its handshake, and leaves the others plain.
type sniffer struct {
	net.Listener
	config   *tls.Config
	accepted chan net.Conn
	closed   chan struct{}
}

func sniff(listener net.Listener, config *tls.Config) net.Listener {
	s := sniffer{listener, config, make(chan net.Conn), make(chan struct{})}
	go func() {
		defer close(s.closed)
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(100 * time.Millisecond) // descriptors may have run out
			default:
				go s.sort(conn)
			}
		}
	}()
	return s
}

func (s sniffer) sort(conn net.Conn) {
	const handshake = 22
	first, err := peek(conn)
	if err != nil {
		conn.Close()
		return
	}
	if first == handshake {
		conn = tls.Server(conn, s.config)
	}
	select {
	case s.accepted <- conn:
	case <-s.closed:
		conn.Close()
	}
}

func peek(conn net.Conn) (byte, error) {
	const patience = 30 * time.Second
	raw, err := conn.(syscall.Conn).SyscallConn() //nolint:forcetypeassert // the listener is TCP's
	if err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(patience))); err != nil {
		return 0, err
	}
	var first [1]byte
	err = raw.Read(func(fd uintptr) bool {
		_, _, err := unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	})
	return first[0], errors.Join(err, conn.SetReadDeadline(time.Time{}))
}

func (s sniffer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}
