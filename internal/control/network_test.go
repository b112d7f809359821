package control_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// weather is how many calls in a hundred meet each fate.
type weather struct {
	lost, unanswered, slow, late, repeated int
	// fatal commands kill their host before it answers.
	fatal int
	// jammed names a procedure all of whose calls are lost, so that retries fail too.
	jammed string
}

// link is the way between a worker and a replica, in both directions.
type link struct{ a, b string }

func between(a, b string) link { return link{min(a, b), max(a, b)} }

// listener is a process's port. Its connections end with the process.
type listener struct {
	life   context.Context
	dialed chan net.Conn
}

func (l listener) Close() error   { return nil }
func (l listener) Addr() net.Addr { return &net.UnixAddr{} }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialed:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (c *cluster) listenLocked(life context.Context, name string, config *tls.Config, handler http.Handler) {
	port := listener{life, make(chan net.Conn, 1024)}
	server := http.Server{Handler: c.mishandle(life, handler), ErrorLog: relay.Quiet, BaseContext: func(net.Listener) context.Context { return life }}
	c.ports[name] = port
	go func() { _ = server.Serve(tls.NewListener(port, config)) }()
}

func (c *cluster) dialer(life context.Context, from string) mtls.Dial {
	return func(ctx context.Context, _, to string) (net.Conn, error) {
		defer c.lock()()
		way := between(from, to)
		if err := c.until(ctx, func() bool { return !c.severed[way] }); err != nil {
			return nil, err
		}
		port, listens := c.ports[to]
		if !listens || port.life.Err() != nil || life.Err() != nil {
			return nil, errors.New("connection refused")
		}
		near, far := net.Pipe()
		port.dialed <- c.buffered(port.life, far, way)
		return c.buffered(life, near, way), nil
	}
}

// wire is like TCP: a write does not wait, and what a partition has kept back arrives when it heals.
type wire struct {
	net.Conn
	queue chan []byte
}

func (w wire) Write(data []byte) (int, error) {
	w.queue <- append([]byte{}, data...)
	return len(data), nil
}

func (w wire) Close() error {
	w.queue <- nil
	return w.SetReadDeadline(time.Now())
}

func (c *cluster) buffered(life context.Context, end net.Conn, way link) net.Conn {
	w := wire{end, make(chan []byte, 64)}
	release := context.AfterFunc(life, func() { end.Close() })
	go func() {
		defer release()
		defer end.Close()
		for {
			select {
			case <-life.Done():
				return
			case data := <-w.queue:
				c.mu.Lock()
				err := c.until(life, func() bool { return !c.severed[way] })
				if c.mu.Unlock(); err != nil || data == nil {
					return
				}
				_, _ = end.Write(data) // a peer that has gone is noticed by reading
			}
		}
	}()
	return w
}

// mishandle gives each call that arrives its fate.
func (c *cluster) mishandle(life context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		deliver := func(ctx context.Context, w http.ResponseWriter) {
			if life.Err() == nil {
				call := r.Clone(ctx)
				call.Body = io.NopCloser(bytes.NewReader(body))
				handler.ServeHTTP(w, call)
			}
		}
		fate, delay := c.fate(r.URL.Path)
		switch fate {
		case "late", "repeated":
			// Its receiver cannot tell that the caller has gone.
			time.AfterFunc(delay, func() { deliver(life, httptest.NewRecorder()) })
		case "unanswered":
			deliver(r.Context(), httptest.NewRecorder())
		case "slow":
			time.Sleep(delay / 8)
		}
		if fate == "lost" || fate == "late" || fate == "unanswered" {
			panic(http.ErrAbortHandler)
		}
		deliver(r.Context(), w)
	})
}

func (c *cluster) fate(path string) (fate string, delay time.Duration) {
	defer c.lock()()
	roll, now := c.dice.IntN(100), c.weather
	// These two are rare, and have the most to go wrong.
	if strings.HasSuffix(path, "/Register") {
		now.late, now.repeated = 5*now.late, 10*now.repeated
	}
	if strings.HasSuffix(path, "/Run") {
		now.unanswered *= 10
	}
	if strings.HasSuffix(path, "/"+now.jammed) {
		now.lost = 100
	}
	for _, odds := range []struct {
		fate  string
		share int
	}{{"lost", now.lost}, {"unanswered", now.unanswered}, {"slow", now.slow}, {"late", now.late}, {"repeated", now.repeated}} {
		if roll -= odds.share; roll < 0 {
			c.seen["call "+odds.fate]++
			return odds.fate, time.Duration(c.dice.IntN(16000)) * time.Millisecond
		}
	}
	return "", 0
}
