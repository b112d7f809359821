package vmlink

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// keptBytes is several times what the buffers between a host and its guest hold.
	keptBytes = 1 << 20
	maxPiece  = 64 << 10
)

// Stream is the control channel, which has to outlast the snapshots that break its connection. Both ends
// detach before one and attach a new connection after it, and each sends again what the other has not had.
// It never dials: without a connection it waits.
type Stream struct {
	broken func()
	// reading and writing are held around the connection's calls.
	reading, writing sync.Mutex

	mu             sync.Mutex
	attached       sync.Cond
	conn           io.ReadWriteCloser
	received, sent uint64
	// kept ends with the bytes that are unsent. Only a writer changes it.
	kept   []byte
	unsent int
}

// NewStream returns one that is detached. It calls broken when it is closed, or a connection fails that has not been detached.
func NewStream(broken func()) *Stream {
	s := &Stream{broken: broken}
	s.attached.L = &s.mu
	return s
}

// Detach closes the connection, and returns how much has been read in all.
func (s *Stream) Detach() (received uint64) {
	s.mu.Lock()
	conn := s.conn
	s.conn = nil
	s.mu.Unlock()
	if conn != nil {
		conn.Close()
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received
}

// Attach continues from what the peer's Detach returned. With nil the peer is a new one, and is sent nothing again.
func (s *Stream) Attach(conn io.ReadWriteCloser, peerReceived *uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case peerReceived == nil:
		s.received, s.sent, s.unsent = 0, 0, 0
	case *peerReceived > s.sent || s.sent-*peerReceived > uint64(len(s.kept)):
		return errors.New("the control channel has lost bytes")
	default:
		s.unsent = int(s.sent - *peerReceived)
	}
	s.conn = conn
	s.attached.Broadcast()
	go s.Write(nil) //nolint:errcheck // it has none
	return nil
}

func (s *Stream) awaitLocked() io.ReadWriteCloser {
	for s.conn == nil {
		s.attached.Wait()
	}
	return s.conn
}

func (s *Stream) loseLocked(conn io.ReadWriteCloser) {
	if s.conn == conn {
		s.conn = nil
		conn.Close()
		go s.broken()
	}
}

// Read never fails. One goroutine at a time may call it.
func (s *Stream) Read(data []byte) (n int, _ error) {
	for n == 0 && len(data) > 0 {
		s.mu.Lock()
		conn := s.awaitLocked()
		s.mu.Unlock()
		s.reading.Lock()
		var err error
		n, err = conn.Read(data)
		s.mu.Lock()
		if s.received += uint64(n); err != nil {
			s.loseLocked(conn)
		}
		s.mu.Unlock()
		s.reading.Unlock()
	}
	return n, nil
}

// Write never fails.
func (s *Stream) Write(data []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for left := data; s.unsent > 0 || len(left) > 0; {
		if conn := s.awaitLocked(); s.unsent > 0 {
			s.flushLocked(conn)
			continue
		}
		piece := left[:min(len(left), maxPiece)]
		if len(s.kept) > 2*keptBytes {
			s.kept = s.kept[:copy(s.kept, s.kept[len(s.kept)-keptBytes:])]
		}
		s.kept, s.sent, s.unsent, left = append(s.kept, piece...), s.sent+uint64(len(piece)), len(piece), left[len(piece):]
	}
	return len(data), nil
}

func (s *Stream) flushLocked(conn io.ReadWriteCloser) {
	pending := s.kept[len(s.kept)-s.unsent:]
	s.mu.Unlock()
	_, err := conn.Write(pending)
	s.mu.Lock()
	if err != nil {
		s.loseLocked(conn)
	} else if s.conn == conn {
		s.unsent = 0
	}
}

// Close counts as a failure.
func (s *Stream) Close() error {
	s.broken()
	return nil
}

// LocalAddr implements net.Conn.
func (*Stream) LocalAddr() net.Addr { return &net.UnixAddr{} }

// RemoteAddr implements net.Conn.
func (*Stream) RemoteAddr() net.Addr { return &net.UnixAddr{} }

// SetDeadline does nothing, since a snapshot may take any time.
func (*Stream) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (*Stream) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (*Stream) SetWriteDeadline(time.Time) error { return nil }
