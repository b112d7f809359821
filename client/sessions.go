package client

import (
	"context"
	"net/http"
	"time"
)

// Identity is whose a key is, and what it may do.
type Identity struct {
	ID        string    `json:"id"`
	Name      string    `json:"name" doc:"As ledgers have it"`
	Tenant    string    `json:"tenant"`
	Role      string    `json:"role"`
	Operator  bool      `json:"operator" doc:"An administrator of tenant default"`
	Person    bool      `json:"person" doc:"Signed in through the provider"`
	ExpiresAt time.Time `json:"expires_at,omitzero" doc:"Of a session"`
}

// Me describes the client's key.
func (c *Client) Me(ctx context.Context) (Identity, error) {
	return call[Identity](ctx, c, at(http.MethodGet, "/v1/me"))
}

// Session stands for a key or a person, for some hours.
type Session struct {
	Key       string    `json:"key" doc:"Used as a key is"`
	ExpiresAt time.Time `json:"expires_at"`
	Identity  Identity  `json:"identity"`
}

// StartSession returns one for the client's key.
func (c *Client) StartSession(ctx context.Context) (Session, error) {
	return call[Session](ctx, c, at(http.MethodPost, "/v1/sessions"))
}

// EndSession ends the session whose key the client has.
func (c *Client) EndSession(ctx context.Context) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/sessions/current"))
}

// SignInOptions says how people can sign in.
type SignInOptions struct {
	Provider string `json:"provider" doc:"The OpenID Connect provider's host, or empty"`
}

// SignIn is one that has been begun.
type SignIn struct {
	URL    string `json:"url" doc:"Where to send the person"`
	State  string `json:"state" doc:"What they must come back with"`
	Ticket string `json:"ticket" doc:"To be kept by their browser alone"`
}

// SignInResult finishes one.
type SignInResult struct {
	Code   string `json:"code" doc:"From the provider"`
	Ticket string `json:"ticket"`
}
