// Package grant signs and verifies the control plane's statements: which
// execution an operation is for and, for a step, what it may do there.
package grant

import (
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

const (
	// Lifetime is how long a grant may be presented.
	Lifetime = 120 * time.Second
	// Skew is how far a receiver's clock may differ from the signer's.
	Skew = 15 * time.Second

	// tokenType carries the format's version.
	tokenType = "writ-grant-v1+jwt"
)

// Purpose is the one kind of operation that a grant is good for.
type Purpose string

// The purposes.
const (
	Lifecycle Purpose = "lifecycle" // start and stop the execution, and collect its journal
	Steps     Purpose = "steps"     // open, renew and close the named step
	Commands  Purpose = "commands"  // run and control commands
	Files     Purpose = "files"     // the file API
	Ports     Purpose = "ports"     // connect to the named service port
	Drivers   Purpose = "drivers"   // connect to a driver as the named step
	Holding   Purpose = "holding"   // carries Terms; admits no call by itself
)

// Grant is one statement.
type Grant struct {
	Route   identity.Route `json:"route"`
	Purpose Purpose        `json:"purpose"`
	// Step is empty for standing.
	Step  string `json:"step,omitempty"`
	Terms *Terms `json:"terms,omitempty"`
	Port  Port   `json:"port,omitzero"`
}

// ArmRoute is that of a grant for an arm's gate. Each step that holds the arm is a generation of it.
func ArmRoute(arm string, turn int64) identity.Route {
	return identity.Route{Sandbox: arm, Generation: turn, Worker: arm, Substrate: identity.Gate, Attempt: 1}
}

// Port is a guest's port, and what is spoken to it.
type Port struct {
	Number   int    `json:"number"`
	Protocol string `json:"protocol"`
}

// The protocols of a Port.
const (
	HTTP      = "http"
	WebSocket = "websocket"
	TCP       = "tcp"
)

// Terms are what a step, or standing, holds at one execution. They contain no secret.
type Terms struct {
	Authority capability.Authority `json:"authority"`
	Upstreams map[string]Upstream  `json:"upstreams,omitempty"`
	// Placeholders name the dummy variables that stand in for credentials.
	Placeholders []string `json:"placeholders,omitempty"`
	Adopt        int      `json:"adopt,omitempty"`
	// Borrower is set for a loan, which has no processes of its own.
	Borrower *Borrower `json:"borrower,omitempty"`
	// StepsFromInside is set in standing's terms if its processes may ask for steps.
	StepsFromInside bool `json:"steps_from_inside,omitempty"`
	// Egress is set in standing's terms, and cuts every step of the sandbox too.
	Egress egress.Filter `json:"egress,omitzero"`
	// Revision rises with each renewal, so that a replay extends nothing.
	Revision int64         `json:"revision"`
	Deadline time.Time     `json:"deadline"`
	TTL      time.Duration `json:"ttl"`
}

// Borrower is the command that a loan is for. Step is empty if that is one of standing's.
type Borrower struct {
	Step    string `json:"step,omitempty"`
	Command string `json:"command"`
}

// Upstream says how the gateway reaches one name.
type Upstream struct {
	Origin  string `json:"origin,omitempty"`
	CAPEM   []byte `json:"ca,omitempty"`
	Private bool   `json:"private,omitempty"`
}

// Remaining is how long the terms still hold. No skew is allowed, and a slow
// clock at the receiver cannot stretch them past their TTL.
func (t Terms) Remaining(now time.Time) time.Duration {
	return min(t.Deadline.Sub(now), t.TTL)
}

type claims struct {
	Grant
	jwt.RegisteredClaims
}

// Sign returns the grant as a token that is good for Lifetime.
func Sign(key signing.Key, g Grant, now time.Time) (string, error) {
	return key.Sign(tokenType, claims{g, jwt.RegisteredClaims{
		IssuedAt:  jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(Lifetime)),
	}})
}

// Verify checks a token's signature, age and purpose. Every failure is
// identity.ErrDeny. The receiver must still compare the route with its own.
func Verify(keys signing.KeySet, token string, purpose Purpose, now time.Time) (Grant, error) {
	return new(Verifier).Verify(keys, token, purpose, now)
}

func validation(now time.Time) []jwt.ParserOption {
	return []jwt.ParserOption{jwt.WithTimeFunc(func() time.Time { return now }), jwt.WithLeeway(Skew), jwt.WithExpirationRequired(), jwt.WithIssuedAt()}
}

func (c *claims) accept(invalid error, purpose Purpose) (Grant, error) {
	switch {
	case invalid != nil:
		return Grant{}, fmt.Errorf("%w: %w", identity.ErrDeny, invalid)
	case c.Purpose != purpose:
		return Grant{}, fmt.Errorf("%w: it is for %q, not %q", identity.ErrDeny, c.Purpose, purpose)
	case !c.Route.Complete() || (c.Terms != nil) != (purpose == Holding) || (c.Port != Port{}) != (purpose == Ports):
		return Grant{}, fmt.Errorf("%w: it is incomplete", identity.ErrDeny)
	}
	return c.Grant, nil
}
