//go:build linux

package guest

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// maxStreams is above all that a host sends at once, so that its own calls never queue behind relayed ones.
const maxStreams = 2048

// Serve answers the host on descriptor 0 until that connection ends. Holding it is the host's identity.
func Serve() error {
	if os.Getpid() != 1 {
		return errors.New("this program is PID 1 of a sandbox; use writ to start one")
	}
	if err := prepareSystem(); err != nil {
		return err
	}
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return fmt.Errorf("take the control channel: %w", err)
	}
	listener := &oneConnection{next: make(chan net.Conn, 1), address: conn.LocalAddr()}
	listener.next <- conn
	server := &http.Server{
		Handler:   newAgent().mux,
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: layout.StreamWindow,
			MaxReceiveBufferPerStream: layout.StreamWindow, MaxReceiveBufferPerConnection: maxStreams * layout.StreamWindow,
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				listener.Close()
			}
		},
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	return server.Serve(listener)
}

type oneConnection struct {
	next    chan net.Conn
	address net.Addr
	closed  sync.Once
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if conn, open := <-l.next; open {
		return conn, nil
	}
	return nil, errors.New("the host has gone")
}

func (l *oneConnection) Close() error {
	l.closed.Do(func() { close(l.next) })
	return nil
}

func (l *oneConnection) Addr() net.Addr { return l.address }
