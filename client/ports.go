package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// ServicePort says where a port of a sandbox is reached over HTTP.
type ServicePort struct {
	URL    string `json:"url"`
	Public bool   `json:"public"`
}

// Sharing says whether a port needs no token or key. It still needs the port capability.
type Sharing struct {
	Public bool `json:"public"`
}

// PortTokenRequest may say how long a token lasts.
type PortTokenRequest struct {
	TTLSeconds int `json:"ttl_seconds,omitempty" doc:"An hour by default, and at most a day"`
}

// PortToken is good for one port, for as long as the key that made it is.
type PortToken struct {
	Token     string    `json:"token" doc:"Send it as Writ-Port-Token"`
	URL       string    `json:"url" doc:"Gives a browser the token as a cookie"`
	ExpiresAt time.Time `json:"expires_at"`
}

// PortConn is a TCP connection to a port. It closes when its sandbox pauses or moves.
type PortConn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func portAt(method, sandbox string, port int, action string) request {
	return at(method, "/v1/sandboxes/%s/ports/%s"+action, sandbox, strconv.Itoa(port))
}

// ServicePort describes a port.
func (c *Client) ServicePort(ctx context.Context, sandbox string, port int) (ServicePort, error) {
	return call[ServicePort](ctx, c, portAt(http.MethodGet, sandbox, port, ""))
}

// SharePort makes a port public, or private again.
func (c *Client) SharePort(ctx context.Context, sandbox string, port int, s Sharing) (ServicePort, error) {
	return call[ServicePort](ctx, c, portAt(http.MethodPut, sandbox, port, "").with(s))
}

// CreatePortToken makes a token for one port.
func (c *Client) CreatePortToken(ctx context.Context, sandbox string, port int, r PortTokenRequest) (PortToken, error) {
	return call[PortToken](ctx, c, portAt(http.MethodPost, sandbox, port, "/tokens").with(r))
}

// DialPort connects to a port. The end of ctx does not close the connection.
func (c *Client) DialPort(ctx context.Context, sandbox string, port int) (PortConn, error) {
	r := portAt(http.MethodPost, sandbox, port, "/connect")
	r.upgrade = "writ-tunnel"
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	conn, upgraded := body.(PortConn)
	if !upgraded {
		return nil, errors.Join(errors.New("the connection was not upgraded: that needs HTTP/1.1 all the way"), body.Close())
	}
	return conn, nil
}
