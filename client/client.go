// Package client is the Go client of Writ's HTTP API. Its types are the API's bodies.
//
// A refusal by the server is an *Error, whose Code is stable.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// DefaultURL is where writ serve listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:7070"

// Client calls one server with one key. It is safe for concurrent use.
type Client struct {
	url, key string
	http     *http.Client
}

// Option adjusts a Client.
type Option func(*Client)

// WithHTTPClient replaces the HTTP client. It should have no overall timeout, which would cut streams.
func WithHTTPClient(httpClient *http.Client) Option {
	return func(c *Client) { c.http = httpClient }
}

// New returns a client of the server at baseURL.
func New(baseURL, key string, options ...Option) *Client {
	c := &Client{url: strings.TrimRight(baseURL, "/"), key: strings.TrimSpace(key), http: http.DefaultClient}
	for _, option := range options {
		option(c)
	}
	return c
}

// FromEnvironment reads WRIT_URL, WRIT_KEY and, for a server with its own certificate authority, WRIT_CA_FILE.
func FromEnvironment() (*Client, error) {
	c := New(cmp.Or(os.Getenv("WRIT_URL"), DefaultURL), os.Getenv("WRIT_KEY"))
	if name := os.Getenv("WRIT_CA_FILE"); name != "" {
		certificates, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("WRIT_CA_FILE: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("WRIT_CA_FILE: %s has no PEM certificate", name)
		}
		c.http = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	}
	return c, nil
}

// WithKey returns a client of the same server that uses another key, such as a run's.
func (c *Client) WithKey(key string) *Client { return New(c.url, key, WithHTTPClient(c.http)) }

// URL returns the server's.
func (c *Client) URL() string { return c.url }

// Error is an RFC 9457 problem.
type Error struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Code   string `json:"code" doc:"Stable name of the problem"`
	Detail string `json:"detail"`
	// Line and Field place a mistake in a policy or request.
	Line  int    `json:"line,omitempty"`
	Field string `json:"field,omitempty"`
	// Needs is what a step would have to be granted.
	Needs []Capability `json:"needs,omitempty"`
	// RetryAfterSeconds is the header Retry-After, which comes with the statuses 429 and 503.
	RetryAfterSeconds int `json:"retry_after_seconds,omitempty"`
}

func (e *Error) Error() string { return fmt.Sprintf("%s (%s)", e.Detail, e.Code) }

// ErrorCode returns the code of an *Error, or "" for any other error.
func ErrorCode(err error) string {
	if problem, ok := errors.AsType[*Error](err); ok {
		return problem.Code
	}
	return ""
}

// Page selects part of a list, which comes newest first.
type Page struct {
	// After is the Next of the page before.
	After string
	Limit int
}

// List is a page of items.
type List[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty" doc:"Pass as after to get the next page"`
}

func (p Page) query(pairs ...string) url.Values {
	if p.Limit > 0 {
		pairs = append(pairs, "limit", fmt.Sprint(p.Limit))
	}
	return query(append(pairs, "after", p.After)...)
}

// query leaves out empty values.
func query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

// request is one call. Its body is bytes, as an io.Reader, or else a value to send as JSON.
type request struct {
	method, path string
	query        url.Values
	body         any
	runsCommand  bool
	upgrade      string
}

// at builds a path, in which each name stays one segment whatever it holds.
func at(method, format string, names ...string) request {
	escaped := make([]any, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return request{method: method, path: fmt.Sprintf(format, escaped...)}
}

func (r request) with(body any) request { r.body = body; return r }

func (r request) where(query url.Values) request { r.query = query; return r }

// open returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	body, isRaw := r.body.(io.Reader)
	contentType := "application/octet-stream"
	if !isRaw && r.body != nil {
		encoded, err := json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
		body, contentType = bytes.NewReader(encoded), "application/json"
	}
	target := c.url + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	call, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	call.Header.Set("Authorization", "Bearer "+c.key)
	call.Header.Set("Content-Type", contentType)
	if r.upgrade != "" {
		call.Header.Set("Connection", "Upgrade")
		call.Header.Set("Upgrade", r.upgrade)
	}
	response, err := c.http.Do(call)
	if err != nil {
		return nil, err
	}
	isPending := response.StatusCode == http.StatusAccepted && r.runsCommand
	if response.StatusCode < http.StatusMultipleChoices && !isPending {
		return response.Body, nil
	}
	defer response.Body.Close()
	if isPending {
		pending := &PendingError{}
		return nil, cmp.Or[error](json.NewDecoder(response.Body).Decode(&pending.Step), pending)
	}
	problem := &Error{}
	if json.NewDecoder(response.Body).Decode(problem) != nil || problem.Code == "" {
		return nil, fmt.Errorf("%s answered %s, which is not an answer of Writ's", c.url, response.Status)
	}
	return nil, problem
}

func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var result T
	body, err := c.open(ctx, r)
	if err != nil {
		return result, err
	}
	if err := json.NewDecoder(body).Decode(&result); err != nil {
		body.Close()
		return result, err
	}
	return result, finish(body)
}

func (c *Client) do(ctx context.Context, r request) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	return finish(body)
}

// finish reads to the end, so that the connection is used again.
func finish(body io.ReadCloser) error {
	_, err := io.Copy(io.Discard, body)
	return errors.Join(err, body.Close())
}
