package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Keys manages API keys.
type Keys struct{ Store *store.Store }

// KeyRequest asks for a key.
type KeyRequest struct {
	Name, Tenant, Role string
	Policies           []string
}

// Issued is a key with its secret, which is not kept.
type Issued struct {
	store.APIKey
	Secret string
}

// issue gives keys the form that E2B's SDKs insist on, so that one key serves every door.
func issue(key store.APIKey) Issued {
	var random [20]byte
	rand.Read(random[:])
	secret := "e2b_" + hex.EncodeToString(random[:])
	key.ID, key.Hash, key.CreatedAt = ids.New("key"), hash(secret), store.Now()
	return Issued{key, secret}
}

// A fast hash is enough, since a key is random and long.
func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// IssueRunKey returns a key for one run, to be stored with that run.
func (c Caller) IssueRunKey(run string) Issued {
	return issue(store.APIKey{Tenant: c.Tenant, Name: c.Name + "/" + run, Role: RunKey, Run: run, Parent: c.ID})
}

// Authenticate finds whose secret this is.
func (k Keys) Authenticate(ctx context.Context, secret string) (Caller, error) {
	key, err := k.Store.APIKeyByHash(ctx, hash(secret))
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.Unauthenticated, "the call needs a valid key, sent as \"Authorization: Bearer KEY\"")
	}
	return Caller{key}, err
}

// Bootstrap makes an operator's key if there is none. It is stored only once deliver has taken its secret.
func (k Keys) Bootstrap(ctx context.Context, deliver func(secret string) error) error {
	keys, err := k.Store.APIKeys(ctx, DefaultTenant)
	if err != nil || slices.ContainsFunc(keys, func(key store.APIKey) bool { return key.Role == Admin }) {
		return err
	}
	issued := issue(store.APIKey{Tenant: DefaultTenant, Name: "admin", Role: Admin})
	if err := deliver(issued.Secret); err != nil {
		return err
	}
	return k.Store.Write(ctx, func(tx store.Tx) error { return tx.AddAPIKey(ctx, issued.APIKey) })
}

// Create makes a key. A tenant exists from its first key on.
func (k Keys) Create(ctx context.Context, caller Caller, request KeyRequest) (Issued, error) {
	tenant := cmp.Or(request.Tenant, caller.Tenant)
	err := caller.Require("make keys", Admin)
	if err == nil && tenant != caller.Tenant {
		err = caller.RequireOperator("make keys for another tenant")
	}
	err = cmp.Or(err, ids.CheckName("key", request.Name), ids.CheckName("tenant", tenant))
	for _, name := range request.Policies {
		err = cmp.Or(err, ids.CheckName("policy", name))
	}
	switch {
	case err != nil:
		return Issued{}, err
	case !slices.Contains([]Role{Admin, Agent, Approver}, request.Role):
		return Issued{}, fault.New(fault.Invalid, "role must be %s, %s or %s", Admin, Agent, Approver)
	case request.Name == ledger.ByPolicy:
		return Issued{}, fault.New(fault.Invalid, "in the ledger the name %q stands for a rule, so no key can have it", ledger.ByPolicy)
	case request.Role != Agent && len(request.Policies) > 0:
		return Issued{}, fault.New(fault.Invalid, "policies limit only a key with the role %s", Agent)
	}
	issued := issue(store.APIKey{Tenant: tenant, Name: request.Name, Role: request.Role, Policies: request.Policies})
	return issued, k.Store.Write(ctx, func(tx store.Tx) error { return tx.AddAPIKey(ctx, issued.APIKey) })
}

// List returns the keys that the caller manages.
func (k Keys) List(ctx context.Context, caller Caller) ([]store.APIKey, error) {
	if err := caller.Require("list keys", Admin); err != nil {
		return nil, err
	}
	if caller.IsOperator() {
		return k.Store.APIKeys(ctx, "")
	}
	return k.Store.APIKeys(ctx, caller.Tenant)
}

// Delete removes a key, with the keys of the runs that it started.
func (k Keys) Delete(ctx context.Context, caller Caller, id string) error {
	if err := caller.Require("delete keys", Admin); err != nil {
		return err
	}
	return k.Store.Write(ctx, func(tx store.Tx) error {
		if _, err := caller.FindKey(ctx, tx.Reader, id); err != nil {
			return err
		}
		return tx.DeleteAPIKey(ctx, id)
	})
}
