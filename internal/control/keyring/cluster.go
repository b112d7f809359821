package keyring

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Identity issues the certificate with which the control plane or a worker is known to the other.
func (keys *Keys) Identity(name string) (mtls.Identity, error) {
	certificate, leafErr := keys.Cluster.Leaf(name, time.Now(), x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	roots, rootsErr := mtls.ParseRoots(keys.ClusterRoots)
	return mtls.Identity{Certificate: func() *tls.Certificate { return &certificate }, Roots: func() *x509.CertPool { return roots }}, errors.Join(leafErr, rootsErr)
}

// Control is the control plane's identity, which follows rotations.
func (k *Keyring) Control() mtls.Identity {
	return mtls.Identity{
		Certificate: func() *tls.Certificate { return k.Keys().control.Certificate() },
		Roots:       func() *x509.CertPool { return k.Keys().control.Roots() },
	}
}

// HasIssued reports whether a certificate that has been verified is under the cluster's present root.
func (keys *Keys) HasIssued(verified *x509.Certificate) bool {
	return bytes.Equal(verified.AuthorityKeyId, keys.control.Certificate().Leaf.AuthorityKeyId)
}
