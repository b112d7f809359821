package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
)

// A paidReader yields only bytes that have been paid for. It reads ahead while a
// payment is made, since TLS and chunks arrive in pieces too small to pay for singly.
type paidReader struct {
	use    *use
	source io.Reader
	start  sync.Once
	paid   *bytes.Buffer
	failed error

	mu      sync.Mutex
	changed sync.Cond
	unpaid  *bytes.Buffer
	ended   error
}

// metered returns what the guest sends, at the pace of payment if its bytes are counted.
func (u *use) metered(source io.Reader) io.Reader {
	if !u.countsBytes() {
		return source
	}
	r := &paidReader{use: u, source: source, paid: new(bytes.Buffer), unpaid: new(bytes.Buffer)}
	r.changed.L = &r.mu
	return r
}

func (r *paidReader) Read(p []byte) (int, error) {
	r.start.Do(func() { go r.gather() })
	if r.paid.Len() == 0 && r.failed == nil {
		if r.failed = r.takePiece(); r.failed == nil {
			r.failed = r.use.payForStream(r.paid.Len())
		}
	}
	if r.failed != nil {
		return 0, r.failed
	}
	return r.paid.Read(p)
}

func (r *paidReader) takePiece() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.unpaid.Len() == 0 {
		if r.ended != nil {
			return r.ended
		}
		r.changed.Wait()
	}
	r.paid, r.unpaid = r.unpaid, r.paid
	r.changed.Broadcast()
	return nil
}

// gather ends with the source or the use. Ending a use also ends a Read of its source.
func (r *paidReader) gather() {
	defer context.AfterFunc(r.use.ctx, func() { r.add(nil, r.use.ctx.Err()) })()
	buffer := copyBuffers.Get()
	defer copyBuffers.Put(buffer)
	for room := r.awaitRoom(); room > 0; room = r.awaitRoom() {
		n, err := r.source.Read(buffer[:min(room, len(buffer))])
		r.add(buffer[:n], err)
	}
}

func (r *paidReader) add(data []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended == nil {
		r.unpaid.Write(data)
		r.ended = err
	}
	r.changed.Broadcast()
}

// awaitRoom returns zero once there is no more to gather.
func (r *paidReader) awaitRoom() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if r.ended = cmp.Or(r.ended, r.use.ctx.Err()); r.ended != nil {
			r.changed.Broadcast()
			return 0
		}
		if room := maxPieceBytes - r.unpaid.Len(); room > 0 {
			return room
		}
		r.changed.Wait()
	}
}

// A meteredUpgrade meters what the guest sends once its connection is a WebSocket.
type meteredUpgrade struct {
	http.ResponseWriter
	use *use
}

func (w meteredUpgrade) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w meteredUpgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	return meteredConn{conn.(*watchedConn), w.use.metered(conn)}, buffered, nil
}

type meteredConn struct {
	halfCloser
	reader io.Reader
}

func (c meteredConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
