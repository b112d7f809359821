package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Policy is a stored version of a policy.
type Policy struct {
	Name    string `json:"name"`
	Version int64  `json:"version" doc:"Rises with each change; 0 for a built-in policy"`
	Hash    string `json:"hash"`
	// Document is the canonical form. Lists leave it out.
	Document json.RawMessage `json:"document,omitempty"`
}

// PutPolicy stores a policy, in YAML or JSON. Runs that have begun keep their version.
func (c *Client) PutPolicy(ctx context.Context, name string, document []byte) (Policy, error) {
	return call[Policy](ctx, c, at(http.MethodPut, "/v1/policies/%s", name).with(bytes.NewReader(document)))
}

// Policy returns a policy's latest version.
func (c *Client) Policy(ctx context.Context, name string) (Policy, error) {
	return call[Policy](ctx, c, at(http.MethodGet, "/v1/policies/%s", name))
}

// Policies lists the policies that the key can see.
func (c *Client) Policies(ctx context.Context) (List[Policy], error) {
	return call[List[Policy]](ctx, c, at(http.MethodGet, "/v1/policies"))
}

// DeletePolicy removes a stored policy. Runs that have begun keep it.
func (c *Client) DeletePolicy(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/policies/%s", name))
}

// Secret describes a secret. Its value is never shown again.
type Secret struct {
	Name      string    `json:"name"`
	UpdatedAt time.Time `json:"updated_at"`
}

// SecretValue is the body that stores a secret.
type SecretValue struct {
	Value string `json:"value"`
}

// PutSecret stores a secret, for steps opened or renewed from now on.
func (c *Client) PutSecret(ctx context.Context, name, value string) (Secret, error) {
	return call[Secret](ctx, c, at(http.MethodPut, "/v1/secrets/%s", name).with(SecretValue{value}))
}

// Secrets lists the tenant's secrets.
func (c *Client) Secrets(ctx context.Context) (List[Secret], error) {
	return call[List[Secret]](ctx, c, at(http.MethodGet, "/v1/secrets"))
}

// DeleteSecret removes a secret.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/secrets/%s", name))
}

// KeyRequest asks for an API key.
type KeyRequest struct {
	Name     string   `json:"name"`
	Tenant   string   `json:"tenant,omitempty" doc:"The caller's by default. Naming a new tenant creates it"`
	Role     string   `json:"role" enum:"admin,agent,approver,metrics"`
	Policies []string `json:"policies,omitempty" doc:"What an agent may start runs under; the first is its default"`
}

// Key describes an API key.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Tenant    string    `json:"tenant"`
	Role      string    `json:"role"`
	Policies  []string  `json:"policies,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Person    bool      `json:"person,omitempty" doc:"It stands for somebody who has signed in, and has no secret"`
	Key       string    `json:"key,omitempty" doc:"Shown once, when it is made"`
}

// CreateKey makes a key.
func (c *Client) CreateKey(ctx context.Context, r KeyRequest) (Key, error) {
	return call[Key](ctx, c, at(http.MethodPost, "/v1/keys").with(r))
}

// Keys lists the tenant's keys; for an administrator of tenant default, every tenant's.
func (c *Client) Keys(ctx context.Context) (List[Key], error) {
	return call[List[Key]](ctx, c, at(http.MethodGet, "/v1/keys"))
}

// DeleteKey stops a key, and the keys of the runs that it started, from making further calls.
func (c *Client) DeleteKey(ctx context.Context, id string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/keys/%s", id))
}

// SigningKey names one of the installation's own keys.
type SigningKey struct {
	ID           string `json:"id"`
	Certificates string `json:"certificates,omitempty" doc:"For api-root: all that clients are to trust, in PEM"`
}

// RotateGrantKey replaces the key that signs grants. No operation fails because of it.
func (c *Client) RotateGrantKey(ctx context.Context) (SigningKey, error) {
	return call[SigningKey](ctx, c, at(http.MethodPost, "/v1/signing-keys/rotate"))
}

// PublishedKeys returns the JWK set that ledgers and minted tokens are verified against. It needs no key.
func (c *Client) PublishedKeys(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, at(http.MethodGet, "/.well-known/jwks.json"))
}
