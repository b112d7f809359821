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

// VoidDerived stops a key's tokens and the keys of its runs, or those of every key if that is empty.
func (tx Tx) VoidDerived(ctx context.Context, key, salt string) error {
	return cmp.Or(
		tx.exec(ctx, "DELETE FROM api_keys WHERE parent != '' AND $1 IN ('', parent)", key),
		tx.exec(ctx, "UPDATE api_keys SET salt = $2 WHERE $1 IN ('', id)", key, salt),
	)
}

// HasSession reports whether a key has one that has not ended.
func (r Reader) HasSession(ctx context.Context, key string, now time.Time) (bool, error) {
	count, err := one[number](ctx, r, "SELECT COUNT(*) FROM sessions WHERE api_key = $1 AND expires_at > $2", key, instant{&now})
	return count.value > 0, err
}

// APIKeysOfPeople lists those of people with a subject or a name.
func (r Reader) APIKeysOfPeople(ctx context.Context, subject, name string) ([]APIKey, error) {
	return all[APIKey](ctx, r, "SELECT * FROM api_keys WHERE subject != '' AND (subject = $1 OR name = $2)", subject, name)
}

// RenameAPIKey is for a person whose name has changed.
func (tx Tx) RenameAPIKey(ctx context.Context, id, name string) error {
	return tx.change(ctx, "UPDATE api_keys SET name = $2 WHERE id = $1", id, name)
}
