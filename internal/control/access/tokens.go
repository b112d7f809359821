package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"strings"
	"time"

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

// For returns a key's token for a sandbox.
func (t Tokens) For(key store.APIKey, sandbox string, purpose Purpose) string {
	return t.ForSubject(key, purpose.of(sandbox))
}

func (p Purpose) of(sandbox string) string { return string(p) + " of " + sandbox }

// ForSubject returns a key's token for anything that has a name of its own.
func (t Tokens) ForSubject(key store.APIKey, subject string) string {
	return key.ID + "." + t.Master.Tag(subject+" for "+key.ID+key.Salt)
}

// KeyOf returns the key whose token for the subject this is. The error is store.ErrNotFound if there is none.
func (t Tokens) KeyOf(ctx context.Context, subject, token string) (store.APIKey, error) {
	keyID, _, _ := strings.Cut(token, ".")
	key, err := Behind(ctx, t.Store.Reader, keyID)
	if err != nil || !hmac.Equal([]byte(token), []byte(t.ForSubject(key, subject))) {
		return store.APIKey{}, cmp.Or(err, store.ErrNotFound)
	}
	return key, nil
}

// Behind returns the key that a token names. A person's is not found unless they are signed in, since their provider may have dropped them.
func Behind(ctx context.Context, db store.Reader, id string) (store.APIKey, error) {
	key, err := db.APIKey(ctx, id)
	if err != nil || key.Subject == "" {
		return key, err
	}
	if signedIn, err := db.HasSession(ctx, id, time.Now()); !signedIn {
		return store.APIKey{}, cmp.Or(err, store.ErrNotFound)
	}
	return key, nil
}

// Bearer returns a token's sandbox, in any state, and its key, with no more than a key of that run may do.
func (t Tokens) Bearer(ctx context.Context, id string, purpose Purpose, token string) (Caller, store.Sandbox, error) {
	var sandbox store.Sandbox
	key, err := t.KeyOf(ctx, purpose.of(id), token)
	if err == nil {
		sandbox, err = t.Store.Sandbox(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = ErrBadToken
	}
	key.Role, key.Run = RunKey, sandbox.Run
	return Caller{key}, sandbox, err
}

// Held is a sandbox's token for commands.
type Held struct{ Sandbox, Token string }

// Live returns every token for commands that a key may have for a live sandbox.
func (t Tokens) Live(ctx context.Context) ([]Held, error) {
	sandboxes, sandboxesErr := t.Store.LiveSandboxes(ctx, nil)
	keys, keysErr := t.Store.APIKeysInUse(ctx)
	var all []Held
	for _, sandbox := range sandboxes {
		for _, key := range keys {
			if key.Role != Approver && key.Role != Metrics && (Caller{key}).sees(sandbox) {
				all = append(all, Held{sandbox.ID(), t.For(key, sandbox.ID(), ForCommands)})
			}
		}
	}
	return all, cmp.Or(sandboxesErr, keysErr)
}
