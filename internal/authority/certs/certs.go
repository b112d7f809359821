// Package certs issues the certificates of an installation: one root, a
// short-lived intermediate for each host, and leaves under either. Keys are
// ECDSA P-256, and chains carry the key identifiers and key usages that strict
// verifiers demand.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	rootYears = 20
	// backdating lets a verifier whose clock is behind accept a new certificate.
	backdating = time.Hour
	// maxCommonName is the bound in RFC 5280.
	maxCommonName = 64
)

// An Issuer is a certificate authority with its private key.
type Issuer struct {
	CertificateDER []byte
	KeyDER         []byte // PKCS #8
}

// NewRoot returns a self-signed authority.
func NewRoot(name string, now time.Time) (Issuer, error) {
	template := authorityTemplate(name, now, now.AddDate(rootYears, 0, 0))
	template.MaxPathLen = 1
	return newIssuer(template, template, nil)
}

// Intermediate returns an authority that can issue only leaves. It lasts until
// notAfter, or until root expires if that is sooner.
func (i Issuer) Intermediate(name string, now, notAfter time.Time) (Issuer, error) {
	parent, parentKey, err := i.parse(now)
	if err != nil {
		return Issuer{}, err
	}
	if parent.MaxPathLenZero {
		return Issuer{}, errors.New("an intermediate cannot issue another")
	}
	if !notAfter.After(now) {
		return Issuer{}, errors.New("the intermediate would already have expired")
	}
	if notAfter.After(parent.NotAfter) {
		notAfter = parent.NotAfter
	}
	template := authorityTemplate(name, now, notAfter)
	template.MaxPathLenZero = true
	return newIssuer(template, parent, parentKey)
}

// Leaf returns a certificate for a name or an IP literal, followed in its chain
// by the issuer's. It lasts as long as the issuer. Without usages it is a server's.
func (i Issuer) Leaf(host string, now time.Time, usages ...x509.ExtKeyUsage) (tls.Certificate, error) {
	return i.LeafFor([]string{host}, now, usages...)
}

// LeafFor is Leaf for several names and IP literals.
func (i Issuer) LeafFor(hosts []string, now time.Time, usages ...x509.ExtKeyUsage) (tls.Certificate, error) {
	if len(hosts) == 0 || slices.Contains(hosts, "") {
		return tls.Certificate{}, errors.New("a leaf certificate needs a host")
	}
	parent, parentKey, err := i.parse(now)
	if err != nil {
		return tls.Certificate{}, err
	}
	if len(usages) == 0 {
		usages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Writ"}},
		NotBefore:             now.Add(-backdating),
		NotAfter:              parent.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           usages,
		BasicConstraintsValid: true,
	}
	if len(hosts[0]) <= maxCommonName {
		template.Subject.CommonName = hosts[0]
	}
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, ip.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, key, err := sign(template, parent, parentKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("certificate for %q: %w", hosts[0], err)
	}
	return tls.Certificate{Certificate: [][]byte{der, i.CertificateDER}, PrivateKey: key, Leaf: leaf}, nil
}

// Certify returns a chain for someone else's key, which serves as a server's and as a client's until notAfter.
func (i Issuer) Certify(name string, publicKeyDER []byte, now, notAfter time.Time) ([][]byte, error) {
	parent, parentKey, err := i.parse(now)
	if err != nil {
		return nil, err
	}
	public, err := x509.ParsePKIXPublicKey(publicKeyDER)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Writ"}}, DNSNames: []string{name}, NotBefore: now.Add(-backdating), NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, parent, public, parentKey)
	return [][]byte{der, i.CertificateDER}, err
}

// PEM returns the issuer's certificate, without its key, for a trust store.
func (i Issuer) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.CertificateDER})
}

// parse fails unless the issuer can sign at the given time.
func (i Issuer) parse(now time.Time) (*x509.Certificate, any, error) {
	certificate, err := x509.ParseCertificate(i.CertificateDER)
	if err != nil {
		return nil, nil, fmt.Errorf("issuer's certificate: %w", err)
	}
	if now.After(certificate.NotAfter) {
		return nil, nil, fmt.Errorf("issuer's certificate expired at %s", certificate.NotAfter.Format(time.RFC3339))
	}
	key, err := x509.ParsePKCS8PrivateKey(i.KeyDER)
	if err != nil {
		return nil, nil, fmt.Errorf("issuer's key: %w", err)
	}
	return certificate, key, nil
}

func authorityTemplate(name string, now, notAfter time.Time) *x509.Certificate {
	return &x509.Certificate{
		// The unit keeps an authority's subject apart from any leaf's, which
		// verifiers would otherwise take for self-issued.
		Subject:               pkix.Name{Organization: []string{"Writ"}, OrganizationalUnit: []string{"Authority"}, CommonName: name},
		NotBefore:             now.Add(-backdating),
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
}

// sign certifies a new key. With no parentKey, the new key signs for itself.
func sign(template, parent *x509.Certificate, parentKey any) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generate a key: %w", err)
	}
	if parentKey == nil {
		parentKey = key
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, nil, fmt.Errorf("encode a public key: %w", err)
	}
	digest := sha256.Sum256(public)
	template.SubjectKeyId = digest[:20] // RFC 7093, method 1
	template.AuthorityKeyId = parent.SubjectKeyId
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	if err != nil {
		return nil, nil, fmt.Errorf("sign a certificate: %w", err)
	}
	return der, key, nil
}

func newIssuer(template, parent *x509.Certificate, parentKey any) (Issuer, error) {
	der, key, err := sign(template, parent, parentKey)
	if err != nil {
		return Issuer{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Issuer{}, fmt.Errorf("encode a key: %w", err)
	}
	return Issuer{CertificateDER: der, KeyDER: keyDER}, nil
}
