package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/wire/guard"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

const guestURL = "http://guest"

var bounded = connect.WithClientOptions(connect.WithReadMaxBytes(layout.MaxMessage), connect.WithAcceptCompression("gzip", nil, nil))

// Guest calls an agent.
type Guest struct{ Transport http.RoundTripper }

// Scopes opens and closes PID namespaces, each with its own view of the files.
func (g Guest) Scopes() pb.GuestServiceClient {
	return pb.NewGuestServiceClient(guard.Caller{Transport: g.Transport}, guestURL, bounded)
}

// Commands runs commands in a scope.
func (g Guest) Commands(scope string) pb.CommandServiceClient {
	return pb.NewCommandServiceClient(guard.Caller{Transport: inScope{g.Transport, scope}}, guestURL, bounded)
}

// Files reaches files as a scope sees them.
func (g Guest) Files(scope string) pb.FileServiceClient {
	return pb.NewFileServiceClient(guard.Caller{Transport: inScope{g.Transport, scope}}, guestURL, bounded)
}

type inScope struct {
	http.RoundTripper
	scope string
}

func (t inScope) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set(layout.StepHeader, t.scope)
	return t.RoundTripper.RoundTrip(r)
}

// Dial connects to an abstract Unix socket of the guest's, named without its @, for as long as ctx lasts.
func (g Guest) Dial(ctx context.Context, socket string) (io.ReadWriteCloser, error) {
	body, toGuest := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, guestURL+layout.SocketPath+"?"+url.QueryEscape(socket), body)
	if err != nil {
		return nil, err
	}
	response, err := g.Transport.RoundTrip(request)
	if err == nil && response.StatusCode != http.StatusOK {
		err = relay.Failure(response)
	}
	if err != nil {
		return nil, errors.Join(err, toGuest.Close())
	}
	return bodies{response.Body, toGuest}, nil
}

type bodies struct {
	io.ReadCloser
	*io.PipeWriter
}

func (b bodies) Close() error {
	return errors.Join(b.CloseWithError(net.ErrClosed), b.ReadCloser.Close())
}
