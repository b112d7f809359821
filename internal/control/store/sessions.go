package store

import (
	"cmp"
	"context"
	"time"
)

// maxSessions is how many one key has. Another takes the place of the one that ends first.
const maxSessions = 100

type sessionKey struct{ APIKey }

func (s *sessionKey) fields() []any { return append(s.APIKey.fields(), instant{&s.SessionEnds}) }

// APIKeyBySession finds the key of a session that has not ended.
func (r Reader) APIKeyBySession(ctx context.Context, hash []byte, now time.Time) (APIKey, error) {
	found, err := one[sessionKey](ctx, r, `SELECT api_keys.*, expires_at FROM sessions JOIN api_keys ON id = api_key
		WHERE sessions.hash = $1 AND expires_at > $2`, hash, instant{&now})
	return found.APIKey, err
}

// AddSession gives a key another secret, until a time.
func (tx Tx) AddSession(ctx context.Context, hash []byte, key string, ends time.Time) error {
	return cmp.Or(
		tx.exec(ctx, `DELETE FROM sessions WHERE api_key = $1 AND hash NOT IN
			(SELECT hash FROM sessions WHERE api_key = $1 AND expires_at > $2 ORDER BY expires_at DESC LIMIT $3)`, key, instant{new(Now())}, maxSessions-1),
		tx.insert(ctx, "sessions", []any{hash, key, instant{&ends}}, ""),
	)
}

// DeleteSession fails with ErrNotFound if there is none.
func (tx Tx) DeleteSession(ctx context.Context, hash []byte) error {
	return tx.change(ctx, "DELETE FROM sessions WHERE hash = $1", hash)
}

// ReplaceSecret gives a key a new secret, and ends its sessions.
func (tx Tx) ReplaceSecret(ctx context.Context, key string, hash []byte) error {
	return cmp.Or(tx.exec(ctx, "DELETE FROM sessions WHERE api_key = $1", key), tx.change(ctx, "UPDATE api_keys SET hash = $2 WHERE id = $1", key, hash))
}

// APIKeysOfPerson lists those with a subject.
func (r Reader) APIKeysOfPerson(ctx context.Context, subject string) ([]APIKey, error) {
	return all[APIKey](ctx, r, "SELECT * FROM api_keys WHERE subject != '' AND subject = $1", subject)
}

// RenameAPIKey is for a person whose name has changed.
func (tx Tx) RenameAPIKey(ctx context.Context, id, name string) error {
	return tx.change(ctx, "UPDATE api_keys SET name = $2 WHERE id = $1", id, name)
}
