package gateway

import (
	"bytes"
	"errors"
	"net"
	"time"

	"golang.org/x/net/http/httpguts"
)

// speech is the protocol that a connection's first bytes belong to.
type speech int

const (
	speaksTooLittle speech = iota
	speaksOther
	speaksTLS
	speaksHTTP1
	speaksHTTP2
)

const (
	maxSniffBytes = 4096
	http2Preface  = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	tlsPreface    = "\x16\x03" // a handshake record
)

var errUnused = errors.New("the connection was closed unused")

// sniff reads enough of conn to name its protocol, and returns a connection that
// starts from the first byte again. It waits for that byte for patience, or without end if zero.
func sniff(conn halfCloser, patience time.Duration) (halfCloser, speech, error) {
	if patience != 0 {
		_ = conn.SetReadDeadline(time.Now().Add(patience))
	}
	start := make([]byte, 0, maxSniffBytes)
	for {
		n, err := conn.Read(start[len(start):cap(start)])
		if len(start) == 0 && n > 0 {
			_ = conn.SetReadDeadline(time.Now().Add(HeaderTimeout))
		}
		start = start[:len(start)+n]
		if spoken := classify(start); spoken != speaksTooLittle {
			_ = conn.SetReadDeadline(time.Time{})
			return &rewoundConn{halfCloser: conn, unread: start}, spoken, nil
		}
		if err != nil {
			if len(start) == 0 && !isTimeout(err) {
				err = errUnused
			}
			return nil, speaksOther, err
		}
	}
}

// classify always decides once it has maxSniffBytes.
func classify(start []byte) speech {
	for preface, spoken := range map[string]speech{tlsPreface: speaksTLS, http2Preface: speaksHTTP2} {
		if n := min(len(start), len(preface)); string(start[:n]) == preface[:n] {
			if n < len(preface) {
				return speaksTooLittle
			}
			return spoken
		}
	}
	line, _, whole := bytes.Cut(start, []byte("\n"))
	method, rest, _ := bytes.Cut(line, []byte(" "))
	switch {
	case !httpguts.ValidHeaderFieldName(string(method)): // Both are tokens.
		return speaksOther
	case whole && !bytes.Contains(rest, []byte(" HTTP/")):
		return speaksOther
	case whole || len(start) >= maxSniffBytes:
		return speaksHTTP1
	}
	return speaksTooLittle
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

type rewoundConn struct {
	halfCloser
	unread []byte
}

func (c *rewoundConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.halfCloser.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
