package client

import (
	"context"
	"net/http"
)

// E2BSettings are what E2B's SDKs need to know of a server, beside its URL and a key.
type E2BSettings struct {
	Domain string `json:"domain" doc:"What follows PORT-SANDBOX in a port's host name"`
	TLS    bool   `json:"tls" doc:"Whether ports are reached over TLS"`
}

// E2BSettings returns the server's.
func (c *Client) E2BSettings(ctx context.Context) (E2BSettings, error) {
	return call[E2BSettings](ctx, c, at(http.MethodGet, "/v1/e2b"))
}
