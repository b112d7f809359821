// Package uplink is a worker's way to the control plane: its key and certificate, and a connection to any replica.
package uplink

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/writ-sandbox/writ/internal/wire/durable"
)

const credentialsVersion = 1

// Credentials are what a worker is known by. Name is empty until it has joined.
type Credentials struct {
	Version int    `json:"version"`
	Name    string `json:"name,omitempty"`
	// Key is PKCS #8, and the certificates are DER. During a rotation Root has several, one after another.
	Key          []byte   `json:"key"`
	Certificates [][]byte `json:"certificates,omitempty"`
	Root         []byte   `json:"root,omitempty"`

	// Token is the SHA-256 of the secret that it joined with.
	Token []byte `json:"token,omitempty"`

	// file is empty for credentials that last no longer than the process.
	file   string
	signer *ecdsa.PrivateKey
}

// Load reads credentials from a file. If there is none it makes a key, and stores it at once, so that an interrupted joining can be repeated.
func Load(file string) (Credentials, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		c, err := Fresh()
		c.file = file
		return c, cmp.Or(err, c.save())
	} else if err != nil {
		return Credentials{}, err
	}
	c := Credentials{file: file}
	if json.Unmarshal(data, &c) == nil && c.Version == credentialsVersion {
		key, _ := x509.ParsePKCS8PrivateKey(c.Key)
		c.signer, _ = key.(*ecdsa.PrivateKey)
	}
	if c.signer == nil {
		return Credentials{}, fmt.Errorf("%s is not a worker's credentials of version %d", file, credentialsVersion)
	}
	return c, nil
}

// Fresh returns a key that is stored nowhere.
func Fresh() (c Credentials, err error) {
	c.Version = credentialsVersion
	if c.signer, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err == nil {
		c.Key, err = x509.MarshalPKCS8PrivateKey(c.signer)
	}
	return c, err
}

// PublicKey is in PKIX form.
func (c Credentials) PublicKey() ([]byte, error) { return x509.MarshalPKIXPublicKey(c.signer.Public()) }

func (c Credentials) save() error {
	data, err := json.Marshal(c)
	if err != nil || c.file == "" {
		return err
	}
	return durable.Replace(c.file, data)
}
