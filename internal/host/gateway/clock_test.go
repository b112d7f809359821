package gateway

// These tests run on a made-up clock, and so over pipes in place of the link.

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

type pipeConn struct{ net.Conn }

func (c pipeConn) CloseWrite() error             { return c.Close() }
func (c pipeConn) Reset()                        { _ = c.Close() }
func (pipeConn) AwaitHangUp(ctx context.Context) { <-ctx.Done() }

func (c pipeConn) Finish(context.Context) { _ = c.Close() }

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func pipeWorld(t *testing.T, upstream http.HandlerFunc, adjust ...func(*Config)) *world {
	listener := make(pipeListener)
	server := &http.Server{Handler: upstream}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	w := detachedWorld(t, append(adjust, func(c *Config) {
		c.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return near, nil
		}
	})...)
	w.Open(theStep, allowing(publicOnly), map[string]Upstream{"api.test": {Origin: "http://inside.test"}})
	return w
}

func (w *world) pipeTo(port uint16) net.Conn {
	near, far := net.Pipe()
	w.t.Cleanup(func() { _ = near.Close() })
	c := w.identify(source{owner: w.config.Owner}, netip.AddrPort{}, netip.AddrPortFrom(must(w.resolver.Address("api.test")), port))
	go c.serve(pipeConn{far})
	return near
}

func tlsToAPI(roots *x509.CertPool, offers ...string) *tls.Config {
	return &tls.Config{RootCAs: roots, ServerName: "api.test", NextProtos: offers}
}

func TestWebSocketIdleForFiveMinutesStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := pipeWorld(t, echoWebSocket)
		client := &http.Client{Transport: &http.Transport{
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return w.pipeTo(443), nil },
			TLSClientConfig: tlsToAPI(w.roots),
		}}
		conn := dialWebSocket(t, client, "wss://api.test/public/ws")
		for _, idle := range []time.Duration{5 * time.Minute, 24 * time.Hour} {
			time.Sleep(idle)
			wantEcho(t, conn, "hello ")
		}
	})
}

func TestSlowUpstreamAndIdleConnectionHaveNoLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := pipeWorld(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		conn := tls.Client(w.pipeTo(443), tlsToAPI(w.roots, "http/1.1"))
		check(t, conn.Handshake())
		for range 2 {
			time.Sleep(time.Hour)
			equal(t, "status", send(conn, head("GET /public/x", "api.test")).StatusCode, http.StatusOK)
		}
	})
}

func TestStallingIsRefusedOnTime(t *testing.T) {
	for name, c := range map[string]struct {
		port  uint16
		sent  string
		after time.Duration
		code  string
	}{
		"silence":                {22, "", SilenceTimeout, capability.CodeNotGranted},
		"silence on a web port":  {443, "", PreconnectTimeout, capability.CodeNotGranted},
		"unfinished first line":  {80, "GET /pub", HeaderTimeout, capability.CodeNotGranted},
		"unfinished headers":     {80, "GET /public/x HTTP/1.1\r\nHost: api.test\r\n", HeaderTimeout, CodeMalformedRequest},
		"unfinished header line": {80, "GET /public/x HTTP/1.1\r\nHo", HeaderTimeout, CodeMalformedRequest},
		"unfinished handshake":   {443, "\x16\x03\x01", HeaderTimeout, CodeHandshakeFailed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := pipeWorld(t, nil)
				start, conn := time.Now(), w.pipeTo(c.port)
				if c.sent != "" {
					writeTo(conn, c.sent)
				}
				_, _ = io.Copy(io.Discard, conn)
				equal(t, "waited", time.Since(start), c.after)
				w.wantRecordedDenial(c.code)
			})
		})
	}
}

func TestUnusedPreconnectIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := pipeWorld(t, nil)
		plain, secure := w.pipeTo(80), tls.Client(w.pipeTo(443), tlsToAPI(w.roots))
		check(t, secure.Handshake())
		time.Sleep(time.Minute)
		check(t, plain.Close())
		check(t, secure.Close())
		time.Sleep(time.Hour)
		w.records.none(t)
	})
}

func TestOwnerThatDoesNotAnswerIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := pipeWorld(t, nil, func(c *Config) {
			c.Owner = func(ctx context.Context, _, _ netip.AddrPort) (Owner, error) {
				<-ctx.Done()
				return Owner{}, ctx.Err()
			}
		})
		w.wantDenial(send(w.pipeTo(80), head("GET /public/x", "api.test")), CodeUnknownOwner)
	})
}

func TestEveryEndWaitsForARecordInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := pipeWorld(t, func(http.ResponseWriter, *http.Request) { t.Error("the request left after End") }, func(c *Config) {
			c.Record = func(Record) error {
				time.Sleep(time.Minute)
				return nil
			}
		})
		start := time.Now()
		writeTo(w.pipeTo(80), head("GET /public/x", "api.test"))
		synctest.Wait()
		go w.End(theStep)
		synctest.Wait()
		w.End(theStep)
		equal(t, "waited", time.Since(start), time.Minute)
	})
}
