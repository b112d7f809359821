//go:build linux

package guest

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// channel cuts the control channel into one connection for each host. A restore shows no
// end of file, and may cut a frame in half, so each host begins with the marker that the first one sent.
type channel struct {
	conn     net.Conn
	sessions chan *session
	// writing keeps an old session's bytes from following the repeated marker.
	writing sync.Mutex
	current *session
}

// session is one host's connection.
type session struct {
	net.Conn
	channel *channel
	input   *io.PipeReader
	feed    *io.PipeWriter
}

func listenOn(conn net.Conn) *channel {
	c := &channel{conn: conn, sessions: make(chan *session)}
	go c.read()
	return c
}

// read relies on a host sending nothing more until its marker has been repeated.
func (c *channel) read() {
	defer close(c.sessions)
	marker, buffer := make([]byte, layout.MarkerSize), make([]byte, 256<<10)
	if _, err := io.ReadFull(c.conn, marker); err != nil {
		return
	}
	for s := c.begin(marker); ; {
		n, err := c.conn.Read(buffer)
		switch {
		case err != nil:
			return
		case bytes.HasSuffix(buffer[:n], marker): // what the last host sent may not have been read yet
			s.Close()
			s = c.begin(marker)
		default:
			_, _ = s.feed.Write(buffer[:n]) // a session that has failed waits for the next host
		}
	}
}

func (c *channel) begin(marker []byte) *session {
	s := &session{Conn: c.conn, channel: c}
	s.input, s.feed = io.Pipe()
	c.writing.Lock()
	c.current = s
	_, _ = c.conn.Write(marker) // reading fails too
	c.writing.Unlock()
	c.sessions <- s
	return s
}

func (c *channel) Accept() (net.Conn, error) {
	if s, open := <-c.sessions; open {
		return s, nil
	}
	return nil, errors.New("the host has gone")
}

func (c *channel) Close() error { return c.conn.Close() }

func (c *channel) Addr() net.Addr { return c.conn.LocalAddr() }

func (s *session) Read(data []byte) (int, error) { return s.input.Read(data) }

func (s *session) Write(data []byte) (int, error) {
	s.channel.writing.Lock()
	defer s.channel.writing.Unlock()
	if s.channel.current != s {
		return 0, net.ErrClosed
	}
	return s.Conn.Write(data)
}

func (s *session) Close() error { return s.input.Close() }

// Deadlines would be every session's.
func (*session) SetDeadline(time.Time) error      { return nil }
func (*session) SetReadDeadline(time.Time) error  { return nil }
func (*session) SetWriteDeadline(time.Time) error { return nil }
