// Package signing holds Ed25519 keys and the typed JWTs that they sign.
package signing

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/golang-jwt/jwt/v5"
)

// Key is a private key. Only the control plane has one.
type Key struct {
	ID      string
	private ed25519.PrivateKey
}

// KeyFromSeed expands 32 secret bytes into a key, whose ID is its RFC 7638 thumbprint.
func KeyFromSeed(seed [ed25519.SeedSize]byte) Key {
	key := Key{private: ed25519.NewKeyFromSeed(seed[:])}
	thumbprint := sha256.Sum256(fmt.Appendf(nil, `{"crv":"Ed25519","kty":"OKP","x":%q}`, encode(key.Public())))
	key.ID = encode(thumbprint[:])
	return key
}

// Public returns the half that receivers hold.
func (k Key) Public() ed25519.PublicKey {
	return ed25519.PublicKey(k.private[ed25519.SeedSize:])
}

// Sign returns a JWT whose typ header is tokenType.
func (k Key) Sign(tokenType string, claims jwt.Claims) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["typ"], token.Header["kid"] = tokenType, k.ID
	return token.SignedString(k.private)
}

// KeySet maps IDs to public keys. Its JSON form is a JWK set.
type KeySet map[string]ed25519.PublicKey

// Verify fills claims from a token of the given type that one of the keys signed.
func (s KeySet) Verify(tokenType, token string, claims jwt.Claims, options ...jwt.ParserOption) error {
	options = append(options, jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithStrictDecoding())
	_, err := jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		if typ, _ := t.Header["typ"].(string); typ != tokenType {
			return nil, fmt.Errorf("the token is not a %s", tokenType)
		}
		id, _ := t.Header["kid"].(string)
		if key, known := s[id]; known {
			return key, nil
		}
		return nil, errors.New("the signing key is unknown")
	}, options...)
	return err
}

type jwk struct {
	Type      string `json:"kty"`
	Curve     string `json:"crv"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
	ID        string `json:"kid"`
	X         string `json:"x"`
}

type jwkSet struct {
	Keys []jwk `json:"keys"`
}

// MarshalJSON writes the keys in the order of their IDs.
func (s KeySet) MarshalJSON() ([]byte, error) {
	set := jwkSet{Keys: []jwk{}}
	for _, id := range slices.Sorted(maps.Keys(s)) {
		set.Keys = append(set.Keys, jwk{"OKP", "Ed25519", "EdDSA", "sig", id, encode(s[id])})
	}
	return json.Marshal(set)
}

// UnmarshalJSON refuses a set with any key that is not Ed25519.
func (s *KeySet) UnmarshalJSON(data []byte) error {
	var set jwkSet
	if err := json.Unmarshal(data, &set); err != nil {
		return err
	}
	*s = KeySet{}
	for _, key := range set.Keys {
		public, err := base64.RawURLEncoding.DecodeString(key.X)
		if err != nil || key.Curve != "Ed25519" || len(public) != ed25519.PublicKeySize {
			return fmt.Errorf("key %q is not an Ed25519 public key", key.ID)
		}
		(*s)[key.ID] = public
	}
	return nil
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

// KeyID returns the key that a token names, unverified, or "" if it is no token of the type.
func KeyID(tokenType, token string) string {
	parsed, _, err := jwt.NewParser().ParseUnverified(token, &jwt.RegisteredClaims{})
	if err != nil || parsed.Header["typ"] != tokenType {
		return ""
	}
	id, _ := parsed.Header["kid"].(string)
	return id
}
