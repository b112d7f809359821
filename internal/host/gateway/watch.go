package gateway

import (
	"bytes"
	"net/http"
	"sync"
	"sync/atomic"
)

// A watchedConn records the requests that net/http rejects before any handler
// runs. The only sign of those is what it writes, so that is what is watched.
type watchedConn struct {
	halfCloser
	connection *connection
	closed     chan struct{}
	closeOnce  sync.Once

	// HTTP/1.x: a write outside a handler is a rejection, and the connection's last.
	handling atomic.Bool
	rejected sync.Once

	frames *frameWatcher // nil for HTTP/1.x
}

func watch(c *connection, conn halfCloser, isHTTP2 bool) *watchedConn {
	w := &watchedConn{halfCloser: conn, connection: c, closed: make(chan struct{})}
	if isHTTP2 {
		w.frames = newFrameWatcher(w.recordRejection)
	}
	return w
}

func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.halfCloser.Read(p)
	if err != nil && w.frames == nil && !w.handling.Load() && isTimeout(err) {
		w.rejected.Do(func() { w.recordRejection("its headers took longer than " + HeaderTimeout.String()) })
	}
	return n, err
}

func (w *watchedConn) Write(p []byte) (int, error) {
	if w.frames != nil {
		w.frames.observe(p)
	} else if !w.handling.Load() {
		// net/http's status lines are fixed texts that repeat nothing of the request.
		line, _, _ := bytes.Cut(p, []byte("\r\n"))
		_, status, _ := bytes.Cut(line, []byte(" "))
		w.rejected.Do(func() { w.recordRejection(string(status)) })
	}
	return w.halfCloser.Write(p)
}

func (w *watchedConn) Close() error {
	defer w.closeOnce.Do(func() { close(w.closed) })
	return w.halfCloser.Close()
}

// relaying announces an upstream's status, lest it be taken for a rejection.
func (w *watchedConn) relaying(status int) {
	if w.frames != nil && (status == http.StatusBadRequest || status == http.StatusRequestHeaderFieldsTooLarge) {
		w.frames.relayed.Add(1)
	}
}

func (w *watchedConn) recordRejection(why string) {
	c := w.connection
	c.step.recordRefusal(c.newRecord(protocolHTTP), deny(CodeMalformedRequest, "the request was not read: "+why))
}
