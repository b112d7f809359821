package keyring

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
)

// Identity issues the certificate with which the control plane or a worker is known to the other.
func (keys *Keys) Identity(name string) (mtls.Identity, error) {
	certificate, leafErr := keys.Cluster.Leaf(name, time.Now(), x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	root, rootErr := x509.ParseCertificate(keys.Cluster.CertificateDER)
	if err := errors.Join(leafErr, rootErr); err != nil {
		return mtls.Identity{}, err
	}
	identity := mtls.Identity{Certificate: func() *tls.Certificate { return &certificate }, Roots: x509.NewCertPool()}
	identity.Roots.AddCert(root)
	return identity, nil
}
