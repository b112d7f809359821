package relay

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
)

// TunnelProtocol is what a call upgrades to when it becomes a plain connection.
const TunnelProtocol = "writ-tunnel"

// Duplex is a connection whose sending side can end first.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Tunnel is a connection that began as a call.
type Tunnel struct {
	net.Conn
	input io.Reader
}

func (t Tunnel) Read(data []byte) (int, error) { return t.input.Read(data) }

// CloseWrite ends the sending side.
func (t Tunnel) CloseWrite() error {
	if conn, ok := t.Conn.(Duplex); ok {
		return conn.CloseWrite()
	}
	return t.Close()
}

// AcceptTunnel answers a call by taking over its connection.
func AcceptTunnel(w http.ResponseWriter) (Tunnel, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return Tunnel{}, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+TunnelProtocol+"\r\n\r\n"); err != nil {
		return Tunnel{}, errors.Join(err, conn.Close())
	}
	return Tunnel{conn, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), conn)}, nil
}

// OpenTunnel makes a call that the other side is to accept as a tunnel. The end of ctx does not close that.
func OpenTunnel(ctx context.Context, caller connect.HTTPClient, url string, header http.Header) (Tunnel, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return Tunnel{}, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", TunnelProtocol)
	response, err := caller.Do(request)
	if err != nil {
		return Tunnel{}, connect.NewError(connect.CodeUnavailable, err)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		return Tunnel{}, Failure(response)
	}
	return Tunnel{conn, response.Body}, nil
}

// Failure reads and closes an answer that Fail wrote to a call without messages.
func Failure(response *http.Response) *connect.Error {
	const limit = 8 << 10
	defer response.Body.Close()
	failure := struct {
		Code    connect.Code
		Message string
	}{connect.CodeUnavailable, response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, limit)).Decode(&failure) // then the status is all that is known
	return connect.NewError(failure.Code, errors.New(failure.Message))
}

// Splice copies both ways until both have ended, either fails, or ctx ends. It closes both connections.
func Splice(ctx context.Context, a, b Duplex) {
	copying, ctx := errgroup.WithContext(ctx)
	closeBoth := func() { a.Close(); b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	for _, way := range [][2]Duplex{{a, b}, {b, a}} {
		copying.Go(func() error {
			if _, err := io.Copy(way[0], way[1]); err != nil {
				return err
			}
			_ = way[0].CloseWrite() // it may have closed altogether, with bytes still to be read
			return nil
		})
	}
	_ = copying.Wait() // both sides see the close
}
