// Package ports lets callers reach servers in sandboxes. Whether a port may be reached at all is the host's to say.
package ports

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// How long a port token lasts.
const (
	DefaultTokenTTL = time.Hour
	MaxTokenTTL     = 24 * time.Hour
)

const (
	maxPublicPorts = 64
	tokenType      = "writ-port-v1+jwt"
)

// ErrUnauthenticated says nothing of whether the sandbox exists.
var ErrUnauthenticated = fault.New(fault.Unauthenticated, "the port needs a port token or a key, unless it has been made public")

// Ports is the service ports of every sandbox.
type Ports struct {
	Store  *store.Store
	Router *router.Router
}

// Address is one port of one sandbox.
type Address struct {
	Sandbox string `json:"sandbox"`
	Port    int    `json:"port"`
}

type claims struct {
	Address
	// Its Subject is the key that asked for it, with which it ends, and its ID that key's salt.
	jwt.RegisteredClaims
}

// Share makes a port public, or private again. Connections that are open stay so.
func (p Ports) Share(ctx context.Context, caller access.Caller, at Address, public bool) error {
	return p.Store.Write(ctx, func(tx store.Tx) error {
		sandbox, err := caller.FindSandbox(ctx, tx.Reader, at.Sandbox, access.ToUse)
		if err = cmp.Or(err, router.RequireLive(sandbox)); err != nil || slices.Contains(sandbox.PublicPorts, at.Port) == public {
			return err
		}
		code := ledger.SharedPrivate
		if sandbox.PublicPorts = slices.DeleteFunc(sandbox.PublicPorts, func(port int) bool { return port == at.Port }); public {
			code, sandbox.PublicPorts = ledger.SharedPublic, append(sandbox.PublicPorts, at.Port)
		}
		if len(sandbox.PublicPorts) > maxPublicPorts {
			return fault.New(fault.LimitExceeded, "the sandbox has %d public ports, which is the limit", maxPublicPorts)
		}
		return cmp.Or(tx.UpdateSandbox(ctx, sandbox), tx.Append(ctx, sandbox.Run, shared(caller, at, code, time.Time{})))
	})
}

func shared(caller access.Caller, at Address, code string, until time.Time) ledger.Entry {
	return ledger.Entry{Kind: ledger.PortShared, Sandbox: at.Sandbox, By: caller.Name, ExpiresAt: until, Action: ledger.Action{Port: at.Port, Code: code}}
}

// NewToken returns a token that is good for one port alone. A ttl of zero means the default.
func (p Ports) NewToken(ctx context.Context, caller access.Caller, at Address, ttl time.Duration) (token string, expiresAt time.Time, err error) {
	sandbox, err := caller.FindSandbox(ctx, p.Store.Reader, at.Sandbox, access.ToUse)
	if err = cmp.Or(err, router.RequireLive(sandbox)); err != nil {
		return "", time.Time{}, err
	}
	if ttl > MaxTokenTTL {
		return "", time.Time{}, fault.New(fault.Invalid, "ttl_seconds is at most %.0f", MaxTokenTTL.Seconds())
	}
	expiresAt = store.Now().Add(cmp.Or(ttl, DefaultTokenTTL)).Truncate(time.Second)
	token, err = p.Router.Keyring.Keys().Token.Sign(tokenType, claims{at, jwt.RegisteredClaims{Subject: caller.ID, ID: caller.Salt, ExpiresAt: jwt.NewNumericDate(expiresAt)}})
	return token, expiresAt, cmp.Or(err, p.Store.Record(ctx, sandbox.Run, shared(caller, at, ledger.SharedToken, expiresAt)))
}

// Bearer returns the caller that a token for this port stands for.
func (p Ports) Bearer(ctx context.Context, token string, at Address) (access.Caller, error) {
	var c claims
	if p.Router.Keyring.Keys().Published.Verify(tokenType, token, &c, jwt.WithExpirationRequired()) != nil || c.Address != at {
		return access.Caller{}, ErrUnauthenticated
	}
	key, err := access.Behind(ctx, p.Store.Reader, c.Subject)
	if errors.Is(err, store.ErrNotFound) || (err == nil && key.Salt != c.ID) {
		err = ErrUnauthenticated
	}
	return access.Caller{APIKey: key}, err
}

// Anybody returns the caller that a visitor of a public port is.
func (p Ports) Anybody(ctx context.Context, at Address) (access.Caller, error) {
	sandbox, err := p.Store.Sandbox(ctx, at.Sandbox)
	if errors.Is(err, store.ErrNotFound) || (err == nil && !sandbox.Settings.Ingress.Public && !slices.Contains(sandbox.PublicPorts, at.Port)) {
		err = ErrUnauthenticated
	}
	visitor := access.Inside(sandbox)
	visitor.Name = "a visitor of a public port"
	return visitor, err
}

// Connect opens a connection for use. Its context ends, and it is closed, when its execution has been replaced.
func (p Ports) Connect(ctx context.Context, caller access.Caller, at Address, protocol string, use func(context.Context, relay.Tunnel, store.Ingress)) error {
	target, err := p.Router.Enter(ctx, caller, at.Sandbox)
	if err != nil {
		return err
	}
	if err := target.Recheck(ctx); err != nil {
		return err
	}
	// Nothing of the caller's is sent before the connection stands, so opening it can be repeated.
	return target.Do(ctx, router.Repeatable, func(ctx context.Context, link router.Link) error {
		tunnel, err := link.Connect(ctx, grant.Port{Number: at.Port, Protocol: protocol})
		if err != nil {
			return explain(err, at.Port)
		}
		defer tunnel.Close()
		defer context.AfterFunc(ctx, func() { tunnel.Close() })()
		use(ctx, tunnel, target.Sandbox.Settings.Ingress)
		return nil
	})
}

func explain(err error, port int) error {
	switch failure, _ := errors.AsType[*connect.Error](err); connect.CodeOf(err) {
	case connect.CodePermissionDenied:
		needs := capability.Capability{Type: capability.ServicePort, Ports: capability.Ports{port}}
		return &fault.Error{Code: fault.PortDenied, Detail: router.Clip(failure.Message()), Needs: []capability.Capability{needs}}
	case connect.CodeNotFound:
		return fault.New(fault.PortClosed, "%s", router.Clip(failure.Message()))
	}
	return err
}
