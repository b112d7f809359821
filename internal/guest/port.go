//go:build linux

package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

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
	socket, connected := conn.(*net.TCPConn)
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
