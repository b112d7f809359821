package store

import (
	"context"
	"time"
)

// PrivateKey is one of the installation's own keys, sealed.
type PrivateKey struct {
	ID, Purpose string
	Sealed      []byte
	// RetireAt is zero for the key in use.
	RetireAt time.Time
}

func (k *PrivateKey) fields() []any { return []any{&k.ID, &k.Purpose, &k.Sealed, instant{&k.RetireAt}} }

// PrivateKeys returns them all.
func (r Reader) PrivateKeys(ctx context.Context) ([]PrivateKey, error) {
	return all[PrivateKey](ctx, r, "SELECT * FROM private_keys")
}

// PutPrivateKey adds a key, or changes when it retires.
func (tx Tx) PutPrivateKey(ctx context.Context, k PrivateKey) error {
	return tx.insert(ctx, "private_keys", k.fields(), "ON CONFLICT (id) DO UPDATE SET retire_at = excluded.retire_at")
}

// DeleteRetiredKeys removes the private keys whose time is up.
func (tx Tx) DeleteRetiredKeys(ctx context.Context, now time.Time) error {
	return tx.exec(ctx, "DELETE FROM private_keys WHERE retire_at BETWEEN 1 AND $1", instant{&now})
}

// KeySetVersion is the number of the latest change of the private keys.
func (r Reader) KeySetVersion(ctx context.Context) (int64, error) {
	version, err := one[number](ctx, r, "SELECT version FROM key_set")
	return version.value, err
}

// NextKeySetVersion numbers a change of the private keys.
func (tx Tx) NextKeySetVersion(ctx context.Context) (int64, error) {
	version, err := one[number](ctx, tx.Reader, "UPDATE key_set SET version = version + 1 RETURNING version")
	return version.value, err
}

// APIKey is a caller's key, of which only the hash is kept.
type APIKey struct {
	ID                 string
	Hash               []byte
	Tenant, Name, Role string
	Policies           []string
	Run, Parent        string
	CreatedAt          time.Time
	// Subject is set for a person, who has only sessions.
	Subject string
	// Salt changes when the tokens that stand for the key are to stop working.
	Salt string
	// SessionEnds is not stored, but set if the key was found by a session.
	SessionEnds time.Time
}

func (k *APIKey) fields() []any {
	return []any{&k.ID, &k.Hash, &k.Tenant, &k.Name, &k.Role, document{&k.Policies}, &k.Run, &k.Parent, instant{&k.CreatedAt}, &k.Subject, &k.Salt}
}

// APIKeyByHash finds the key that a caller presented.
func (r Reader) APIKeyByHash(ctx context.Context, hash []byte) (APIKey, error) {
	return one[APIKey](ctx, r, "SELECT * FROM api_keys WHERE hash = $1", hash)
}

// APIKey finds a key by its ID.
func (r Reader) APIKey(ctx context.Context, id string) (APIKey, error) {
	return one[APIKey](ctx, r, "SELECT * FROM api_keys WHERE id = $1", id)
}

// APIKeys lists a tenant's keys, or every tenant's if that is empty. Runs' keys are left out.
func (r Reader) APIKeys(ctx context.Context, tenant string) ([]APIKey, error) {
	return all[APIKey](ctx, r, "SELECT * FROM api_keys WHERE parent = '' AND $1 IN ('', tenant) ORDER BY id", tenant)
}

// APIKeysInUse lists every tenant's keys, with those of the runs that have a live sandbox.
func (r Reader) APIKeysInUse(ctx context.Context) ([]APIKey, error) {
	return all[APIKey](ctx, r, "SELECT * FROM api_keys WHERE parent = '' OR run IN (SELECT run FROM sandboxes WHERE "+live+")")
}

// AddAPIKey adds a key.
func (tx Tx) AddAPIKey(ctx context.Context, k APIKey) error {
	return tx.insert(ctx, "api_keys", k.fields(), "")
}

// DeleteAPIKey removes a key with those of the runs that it started.
func (tx Tx) DeleteAPIKey(ctx context.Context, id string) error {
	return tx.change(ctx, "DELETE FROM api_keys WHERE id = $1 OR parent = $1", id)
}
