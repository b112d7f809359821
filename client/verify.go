package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/token"
)

// The codes with which a Verifier refuses a request.
const (
	CodeTokenInvalid    = "token_invalid"     // 401
	CodeTokenNotGranted = "token_not_granted" // 403
	CodeKeysUnavailable = "keys_unavailable"  // 503
)

// TokenClaims say whose request a service has received.
type TokenClaims struct {
	// ID is the token's own. Every request until the step's next renewal has the same.
	ID                   string
	Tenant, Run, Sandbox string
	Step                 string
	// StepName is whatever the asker chose, so escape it and decide nothing by it.
	StepName  string
	Host      string
	ExpiresAt time.Time
}

// Verifier checks the tokens that Writ mints for a service. It is safe for concurrent use.
type Verifier struct {
	audience, tenant string
	header, prefix   string
	host             string
	now              func() time.Time
	keys             keyCache
}

// VerifierOption adjusts a Verifier.
type VerifierOption func(*Verifier)

// VerifyTenant names the tenant whose tokens are accepted, in place of "default".
// Each tenant writes its own policies, so any of them can name any audience.
func VerifyTenant(name string) VerifierOption { return func(v *Verifier) { v.tenant = name } }

// VerifyHeader says where the token is, in place of Authorization and "Bearer ".
func VerifyHeader(name, prefix string) VerifierOption {
	return func(v *Verifier) { v.header, v.prefix = name, prefix }
}

// VerifyHost gives the service's name in policies, for when a proxy rewrites the Host header.
func VerifyHost(name string) VerifierOption { return func(v *Verifier) { v.host = name } }

// VerifyWithHTTPClient replaces the HTTP client that fetches the keys.
func VerifyWithHTTPClient(httpClient *http.Client) VerifierOption {
	return func(v *Verifier) { v.keys.http = httpClient }
}

// VerifyWithClock replaces time.Now.
func VerifyWithClock(now func() time.Time) VerifierOption { return func(v *Verifier) { v.now = now } }

// NewVerifier accepts tokens for the audience that are signed by a key at keysURL,
// which is the server's /.well-known/jwks.json. It fetches nothing until a token arrives.
func NewVerifier(keysURL, audience string, options ...VerifierOption) *Verifier {
	v := &Verifier{audience: audience, tenant: "default", header: "Authorization", prefix: "Bearer ", now: time.Now}
	v.keys.url, v.keys.http = keysURL, http.DefaultClient
	for _, option := range options {
		option(v)
	}
	return v
}

type claimsKey struct{}

// ClaimsFrom returns the claims of a request that passed Middleware.
func ClaimsFrom(ctx context.Context) (TokenClaims, bool) {
	claims, ok := ctx.Value(claimsKey{}).(TokenClaims)
	return claims, ok
}

// Middleware passes on only the requests that Verify accepts, and answers others with a problem.
func (v *Verifier) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		claims, problem := v.verify(r)
		if problem == nil {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), claimsKey{}, claims)))
			return
		}
		if problem.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		}
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(problem.Status)
		_ = json.NewEncoder(w).Encode(problem) // the caller may have gone
	})
}

// Verify checks a request's token against its host, method and path. Its error is an *Error.
func (v *Verifier) Verify(r *http.Request) (TokenClaims, error) {
	claims, problem := v.verify(r)
	if problem != nil {
		return TokenClaims{}, problem
	}
	return claims, nil
}

func (v *Verifier) verify(r *http.Request) (TokenClaims, *Error) {
	refuse := func(status int, code, detail string) (TokenClaims, *Error) {
		return TokenClaims{}, &Error{Status: status, Title: http.StatusText(status), Code: code, Detail: detail}
	}
	text, prefixed := strings.CutPrefix(r.Header.Get(v.header), v.prefix)
	keyID := token.KeyID(text)
	if !prefixed || keyID == "" || len(r.Header.Values(v.header)) != 1 {
		return refuse(http.StatusUnauthorized, CodeTokenInvalid, fmt.Sprintf("the request needs one %s header with a token of Writ's", v.header))
	}
	keys, err := v.keys.get(keyID, v.now)
	if err != nil {
		return refuse(http.StatusServiceUnavailable, CodeKeysUnavailable, err.Error())
	}
	claims, err := token.Verify(keys, text, v.audience, v.describe(r), v.now())
	switch {
	case errors.Is(err, token.ErrNotGranted):
		return refuse(http.StatusForbidden, CodeTokenNotGranted, err.Error())
	case err != nil:
		return refuse(http.StatusUnauthorized, CodeTokenInvalid, err.Error())
	case claims.Tenant != v.tenant:
		return refuse(http.StatusUnauthorized, CodeTokenInvalid, "the token is another tenant's")
	}
	return TokenClaims{
		ID: claims.ID, Tenant: claims.Tenant, Run: claims.Run, Sandbox: claims.Sandbox, Step: claims.Subject,
		StepName: claims.StepName, Host: claims.Host, ExpiresAt: claims.ExpiresAt.Time,
	}, nil
}

// describe prefers the path on the wire, which routers and http.StripPrefix leave alone.
func (v *Verifier) describe(r *http.Request) token.Request {
	request := token.Request{Host: v.host, Method: r.Method, Path: r.URL.EscapedPath()}
	if request.Host == "" {
		request.Host = (&url.URL{Host: r.Host}).Hostname()
	}
	if strings.HasPrefix(r.RequestURI, "/") {
		request.Path, _, _ = strings.Cut(r.RequestURI, "?")
	} else if absolute, err := url.ParseRequestURI(r.RequestURI); err == nil {
		request.Path = absolute.EscapedPath()
	}
	return request
}
