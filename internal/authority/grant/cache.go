package grant

import (
	"crypto/ed25519"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/writ-sandbox/writ/internal/authority/signing"
)

const (
	// reuse is how long a signed grant is handed out again. It leaves nearly all of its Lifetime.
	reuse     = 5 * time.Second
	maxCached = 1024
)

// recent is a bounded map, which forgets everything when it is full.
type recent[Key comparable, Value any] struct {
	mu     sync.Mutex
	values map[Key]Value
}

func (r *recent[Key, Value]) get(key Key) (Value, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, found := r.values[key]
	return value, found
}

func (r *recent[Key, Value]) put(key Key, value Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil || len(r.values) >= maxCached {
		r.values = map[Key]Value{}
	}
	r.values[key] = value
}

// Signer is Sign for calls in quick succession, which then carry the same token. Its zero value is ready for concurrent use.
type Signer struct{ signed recent[Grant, signed] }

type signed struct {
	token, key string
	at         time.Time
}

// Sign signs terms afresh each time.
func (s *Signer) Sign(key signing.Key, g Grant, now time.Time) (string, error) {
	// Receivers go by the wall clock, which may have been set since.
	now = now.Round(0)
	if last, found := s.signed.get(g); found && last.key == key.ID && now.Sub(last.at).Abs() < reuse {
		return last.token, nil
	}
	token, err := Sign(key, g, now)
	if err == nil && g.Terms == nil {
		s.signed.put(g, signed{token, key.ID, now})
	}
	return token, err
}

// Verifier is Verify that remembers good signatures. Key, age and purpose are checked every time. Its zero value is ready for concurrent use.
type Verifier struct{ verified recent[string, verified] }

type verified struct {
	claims claims
	keyID  string
	key    ed25519.PublicKey
}

// Verify is as the function of that name.
func (v *Verifier) Verify(keys signing.KeySet, token string, purpose Purpose, now time.Time) (Grant, error) {
	if known, found := v.verified.get(token); found && known.key.Equal(keys[known.keyID]) {
		return known.claims.accept(jwt.NewValidator(validation(now)...).Validate(known.claims), purpose)
	}
	var c claims
	granted, err := c.accept(keys.Verify(tokenType, token, &c, validation(now)...), purpose)
	if err == nil && granted.Terms == nil {
		id := signing.KeyID(tokenType, token)
		v.verified.put(token, verified{c, id, keys[id]})
	}
	return granted, err
}
