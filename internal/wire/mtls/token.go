package mtls

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"
)

const tokenPrefix = "writ_join1_"

// SecretSize is the length of a JoinToken's secret.
const SecretSize = 24

// JoinToken lets one worker join. It carries the root, so that the secret goes to no other server.
type JoinToken struct{ Secret, Root []byte }

// Encode returns the token as an operator is given it.
func (t JoinToken) Encode() string {
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(append(t.Secret[:SecretSize:SecretSize], t.Root...))
}

// ParseJoinToken reads what Encode wrote.
func ParseJoinToken(text string) (JoinToken, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	if data, err := base64.RawURLEncoding.DecodeString(encoded); err == nil && prefixed && len(data) > SecretSize {
		if _, err := x509.ParseCertificate(data[SecretSize:]); err == nil {
			return JoinToken{data[:SecretSize], data[SecretSize:]}, nil
		}
	}
	return JoinToken{}, errors.New("this is not a whole join token; writ workers token makes one")
}
