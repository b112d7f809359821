package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
)

// server hands connections, already decrypted, to net/http. It is that server's listener.
type server struct {
	http     http.Server
	incoming chan *watchedConn
	stopped  chan struct{}
	serving  sync.WaitGroup
}

type watchedConnKey struct{}

func startServer() *server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	s := &server{incoming: make(chan *watchedConn), stopped: make(chan struct{})}
	s.http = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn := r.Context().Value(watchedConnKey{}).(*watchedConn)
			conn.handling.Store(true)
			conn.connection.handle(w, r, conn.relaying)
		}),
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			watched := conn.(*watchedConn)
			// ReverseProxy aborts a broken response only if it finds the server here.
			ctx := context.WithValue(watched.connection.step.ctx, http.ServerContextKey, &s.http)
			return context.WithValue(ctx, watchedConnKey{}, watched)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				conn.(*watchedConn).handling.Store(false)
			}
		},
		Protocols:                    &protocols,
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: MaxStreams, MaxReadFrameSize: copyBufferBytes},
		MaxHeaderBytes:               MaxHeaderBytes,
		ReadHeaderTimeout:            HeaderTimeout,
		DisableGeneralOptionsHandler: true,
		// A guest can cause these at will.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	s.serving.Go(func() { _ = s.http.Serve(s) }) // It ends only when stopped.
	return s
}

// serve returns when net/http, or the handler that took the connection over, has closed it.
func (s *server) serve(c *connection, conn halfCloser, isHTTP2 bool) {
	watched := watch(c, conn, isHTTP2)
	select {
	case s.incoming <- watched:
		<-watched.closed
	case <-s.stopped:
	}
}

func (s *server) stop() error {
	err := s.http.Close()
	s.serving.Wait()
	return err
}

func (s *server) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.stopped:
		return nil, net.ErrClosed
	}
}

func (s *server) Close() error {
	close(s.stopped)
	return nil
}

func (s *server) Addr() net.Addr { return &net.TCPAddr{IP: GatewayAddress.AsSlice()} }
