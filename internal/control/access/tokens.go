package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Tokens stand for a key, within one sandbox, for as long as both last. Whoever may use the sandbox may have them.
type Tokens struct {
	Store  *store.Store
	Master keyring.Master
}

// Purpose is what a sandbox's token is good for.
type Purpose string

// The purposes.
const (
	ForCommands Purpose = "commands and files"
	ForPorts    Purpose = "ports"
)

// ErrBadToken says nothing of whether the sandbox exists.
var ErrBadToken = fault.New(fault.Unauthenticated, "the call needs the sandbox's access token")

// For returns a sandbox's token.
func (t Tokens) For(sandbox string, purpose Purpose) string {
	return t.Master.Tag(string(purpose) + " of " + sandbox)
}

// Bearer returns a token's sandbox, in any state, and the caller that it stands for.
func (t Tokens) Bearer(ctx context.Context, id string, purpose Purpose, token string) (Caller, store.Sandbox, error) {
	if !hmac.Equal([]byte(token), []byte(t.For(id, purpose))) {
		return Caller{}, store.Sandbox{}, ErrBadToken
	}
	sandbox, err := t.Store.Sandbox(ctx, id)
	var key store.APIKey
	if err == nil {
		key, err = t.Store.APIKey(ctx, sandbox.StartedBy)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = ErrBadToken
	}
	key.Role, key.Run = RunKey, sandbox.Run
	return Caller{key}, sandbox, err
}

// Find returns the live sandbox with a token for commands that proves itself to signs, and that token.
func (t Tokens) Find(ctx context.Context, signs func(token string) bool) (sandbox, token string, err error) {
	live, err := t.Store.LiveSandboxes(ctx, nil)
	for _, candidate := range live {
		if token := t.For(candidate.ID(), ForCommands); signs(token) {
			return candidate.ID(), token, nil
		}
	}
	return "", "", cmp.Or[error](err, ErrBadToken)
}
