//go:build linux

package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"connectrpc.com/connect"
)

// connectPort dials loopback, so that a server which listens there alone is reached too.
func connectPort(w http.ResponseWriter, r *http.Request) {
	var (
		dialer net.Dialer
		conn   net.Conn
		err    error
	)
	for _, host := range []string{"127.0.0.1", "::1"} {
		if conn, err = dialer.DialContext(r.Context(), "tcp", net.JoinHostPort(host, r.PathValue("port"))); err == nil {
			break
		}
	}
	join(w, r, conn)
}

// connectSocket dials the abstract Unix socket that the query names.
func connectSocket(w http.ResponseWriter, r *http.Request) {
	name, _ := url.QueryUnescape(r.URL.RawQuery) // then nothing listens there
	conn, _ := new(net.Dialer).DialContext(r.Context(), "unix", "@"+name)
	join(w, r, conn)
}

// join makes a call's bodies the two directions of a connection, which is nil if it was refused.
func join(w http.ResponseWriter, r *http.Request, conn net.Conn) {
	socket, connected := conn.(interface {
		net.Conn
		CloseWrite() error
	})
	if !connected {
		_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeNotFound, errors.New("nothing accepts connections there on loopback")))
		return
	}
	defer socket.Close()
	defer context.AfterFunc(r.Context(), func() { socket.Close() })()
	go func() {
		if _, err := io.Copy(socket, r.Body); err == nil {
			_ = socket.CloseWrite()
		}
	}()
	buffer, response := make([]byte, 64<<10), http.NewResponseController(w)
	for response.Flush() == nil {
		n, err := socket.Read(buffer)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			break
		}
		_, _ = w.Write(buffer[:n]) // Flush fails too
	}
	panic(http.ErrAbortHandler) // a reset must not look like an end
}
