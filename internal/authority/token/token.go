// Package token mints and verifies the credentials that a step presents to a
// service: JWTs that are good for one host, its methods and paths, and its deadline.
package token

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

const (
	// Type is the typ header. It carries the format's version.
	Type = "writ-token-v1+jwt"
	// Issuer is the iss claim.
	Issuer = "writ"
	// MaxBytes leaves room for a name and a prefix in the 8 KB that servers commonly allow a header.
	MaxBytes = 8000
)

// Every failure of Verify is one of these.
var (
	ErrInvalid    = errors.New("the token is not valid")
	ErrNotGranted = errors.New("the token is not for this request")
)

// Subject is whom a token is for. Step is empty for standing.
type Subject struct {
	Audience, Host, Tenant, Run, Sandbox, Step, StepName string
	Authority                                            capability.Authority
	Deadline                                             time.Time
}

// Claims are what a token says. Its subject is the step.
type Claims struct {
	jwt.RegisteredClaims
	Tenant   string `json:"tenant"`
	Run      string `json:"run"`
	Sandbox  string `json:"sandbox"`
	StepName string `json:"step_name,omitempty"`
	Reach
}

// Request is what a service received. Host has no port, and Path is as on the wire, without its query.
type Request struct {
	Host, Method, Path string
}

// Mint returns a token that ends no later than the subject's deadline.
func Mint(key signing.Key, s Subject, now time.Time) (string, error) {
	if s.Audience == "" || s.Deadline.IsZero() {
		return "", errors.New("a token needs an audience and a deadline")
	}
	reach, err := reachOf(s.Authority, s.Host)
	if err != nil {
		return "", err
	}
	text, err := key.Sign(Type, Claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: Issuer, Audience: jwt.ClaimStrings{s.Audience}, Subject: s.Step, ID: rand.Text(),
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(s.Deadline.Truncate(time.Second)),
		},
		Tenant: s.Tenant, Run: s.Run, Sandbox: s.Sandbox, StepName: s.StepName, Reach: reach,
	})
	if len(text) > MaxBytes {
		return "", fmt.Errorf("the token for %s would be %d bytes, and a header takes %d: ask for fewer paths there", reach.Host, len(text), MaxBytes)
	}
	return text, err
}

// Verify returns the claims of a token that allows the request now. No skew is allowed.
func Verify(keys signing.KeySet, text, audience string, request Request, now time.Time) (Claims, error) {
	if audience == "" || len(text) > MaxBytes {
		return Claims{}, fmt.Errorf("%w: it is too long, or no audience is expected", ErrInvalid)
	}
	var claims Claims
	err := keys.Verify(Type, text, &claims, jwt.WithTimeFunc(func() time.Time { return now }),
		jwt.WithExpirationRequired(), jwt.WithIssuer(Issuer), jwt.WithAudience(audience))
	if err != nil {
		return Claims{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := claims.check(request); err != nil {
		return Claims{}, fmt.Errorf("%w: %w", ErrNotGranted, err)
	}
	return claims, nil
}

// KeyID returns the key that a token names, unverified, or "" if it is no token of this type.
func KeyID(text string) string {
	if len(text) > MaxBytes {
		return ""
	}
	return signing.KeyID(Type, text)
}
