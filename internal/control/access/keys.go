package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Keys manages API keys.
type Keys struct {
	Store *store.Store
	// SessionLifetime has a default.
	SessionLifetime time.Duration
}

// Server does what no key has asked for. No key can have its name.
var Server = Caller{store.APIKey{Tenant: DefaultTenant, Name: "the server"}}

// isAdminKey leaves out people, who can sign in only while their provider lets them.
func isAdminKey(key store.APIKey) bool { return key.Role == Admin && key.Subject == "" }

func (c Caller) add(ctx context.Context, tx store.Tx, key store.APIKey) error {
	return cmp.Or(tx.AddAPIKey(ctx, key), c.RecordOfKey(ctx, tx, ledger.KeyCreated, key))
}

// RecordOfKey is Record for an act on a key.
func (c Caller) RecordOfKey(ctx context.Context, tx store.Tx, kind ledger.Kind, key store.APIKey) error {
	return c.Record(ctx, tx, key.Tenant, kind, key.Name, "id", key.ID, "role", key.Role, "policies", strings.Join(key.Policies, ","), "subject", key.Subject)
}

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
	secret := newSecret()
	key.ID, key.Hash, key.CreatedAt = ids.New("key"), hash(secret), store.Now()
	return Issued{key, secret}
}

func newSecret() string {
	var random [20]byte
	rand.Read(random[:])
	return "e2b_" + hex.EncodeToString(random[:])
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

// Authenticate finds whose secret this is. It refuses a metrics key, so no door needs to.
func (k Keys) Authenticate(ctx context.Context, secret string) (Caller, error) {
	caller, err := k.find(ctx, secret)
	if err == nil && caller.Role == Metrics {
		return Caller{}, fault.New(fault.NotPermitted, "a key with the role %q may only read /metrics", Metrics)
	}
	return caller, err
}

// AuthenticateScraper is Authenticate for one who may read metrics.
func (k Keys) AuthenticateScraper(ctx context.Context, secret string) (Caller, error) {
	caller, err := k.find(ctx, secret)
	return caller, cmp.Or(err, caller.Require("read metrics", Admin, Metrics))
}

func (k Keys) find(ctx context.Context, secret string) (Caller, error) {
	key, err := k.Store.APIKeyByHash(ctx, hash(secret))
	if errors.Is(err, store.ErrNotFound) {
		key, err = k.Store.APIKeyBySession(ctx, hash(secret), time.Now())
	}
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.Unauthenticated, "the call needs a valid key, sent as \"Authorization: Bearer KEY\"")
	}
	return Caller{key}, err
}

// Bootstrap makes an operator's key if there is none. It is stored only once deliver has taken its secret.
func (k Keys) Bootstrap(ctx context.Context, deliver func(secret string) error) error {
	keys, err := k.Store.APIKeys(ctx, DefaultTenant)
	if err != nil || slices.ContainsFunc(keys, isAdminKey) {
		return err
	}
	issued := issue(store.APIKey{Tenant: DefaultTenant, Name: "admin", Role: Admin})
	if err := deliver(issued.Secret); err != nil {
		return err
	}
	return k.Store.Write(ctx, func(tx store.Tx) error { return Server.add(ctx, tx, issued.APIKey) })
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
	case !slices.Contains([]Role{Admin, Agent, Approver, Metrics}, request.Role):
		return Issued{}, fault.New(fault.Invalid, "role must be %s, %s, %s or %s", Admin, Agent, Approver, Metrics)
	case request.Name == ledger.ByPolicy:
		return Issued{}, fault.New(fault.Invalid, "in the ledger the name %q stands for a rule, so no key can have it", ledger.ByPolicy)
	case request.Role != Agent && len(request.Policies) > 0:
		return Issued{}, fault.New(fault.Invalid, "policies limit only a key with the role %s", Agent)
	}
	issued := issue(store.APIKey{Tenant: tenant, Name: request.Name, Role: request.Role, Policies: request.Policies})
	return issued, k.Store.Write(ctx, func(tx store.Tx) error { return caller.add(ctx, tx, issued.APIKey) })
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
		key, err := caller.FindKey(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		return cmp.Or(tx.DeleteAPIKey(ctx, id), caller.RecordOfKey(ctx, tx, ledger.KeyDeleted, key))
	})
}

// MaxOverlap is the longest that a key's old secret can be kept working.
const MaxOverlap = 30 * 24 * time.Hour

// Rotate gives a key a new secret, and ends its sessions. It keeps its runs. The old secret works until the overlap is over.
// Without one it may have leaked, so the tokens and runs' keys that were had with it stop too.
func (k Keys) Rotate(ctx context.Context, caller Caller, id string, overlap time.Duration) (issued Issued, err error) {
	if err := caller.Require("rotate keys", Admin); err != nil {
		return issued, err
	}
	if overlap > MaxOverlap {
		return issued, fault.New(fault.Invalid, "overlap_seconds is at most %.0f", MaxOverlap.Seconds())
	}
	issued.Secret = newSecret()
	err = k.Store.Write(ctx, func(tx store.Tx) (err error) {
		if issued.APIKey, err = caller.FindKey(ctx, tx.Reader, id); err != nil {
			return err
		}
		if issued.Subject != "" {
			return fault.New(fault.Conflict, "a person has no secret to replace; delete their key to sign them out")
		}
		if err = tx.ReplaceSecret(ctx, id, hash(issued.Secret)); err == nil && overlap > 0 {
			err = tx.AddSession(ctx, issued.Hash, id, time.Now().Add(overlap))
		} else if err == nil {
			err = tx.VoidDerived(ctx, id, rand.Text())
		}
		return cmp.Or(err, caller.RecordOfKey(ctx, tx, ledger.KeyRotated, issued.APIKey))
	})
	return issued, err
}
