package certs_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/certs"
)

var (
	now          = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	tomorrow     = now.AddDate(0, 0, 1)
	root         = must(certs.NewRoot("root", now))
	intermediate = must(root.Intermediate("host", now, tomorrow))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func verify(leaf tls.Certificate, options x509.VerifyOptions) ([][]*x509.Certificate, error) {
	options.Roots, options.Intermediates = x509.NewCertPool(), x509.NewCertPool()
	options.Roots.AppendCertsFromPEM(root.PEM())
	options.Intermediates.AddCert(must(x509.ParseCertificate(leaf.Certificate[1])))
	return leaf.Leaf.Verify(options)
}

func TestChainHasWhatStrictVerifiersDemand(t *testing.T) {
	for _, host := range []string{"api.test", "host", "11.0.0.1", "2a00::1", strings.Repeat("long.", 40) + "test"} {
		// A verifier's clock may be a little behind.
		chains, err := verify(must(intermediate.Leaf(host, now)), x509.VerifyOptions{DNSName: host, CurrentTime: now.Add(-time.Minute)})
		if err != nil {
			t.Fatalf("%s: %v", host, err)
		}
		chain := chains[0]
		for i, c := range chain {
			issuer := chain[min(i+1, len(chain)-1)]
			if len(c.SubjectKeyId) == 0 || !bytes.Equal(c.AuthorityKeyId, issuer.SubjectKeyId) || c.KeyUsage == 0 ||
				len(c.Subject.CommonName) > 64 || c.IsCA != (i > 0) || bytes.Equal(c.RawSubject, c.RawIssuer) != (c == issuer) {
				t.Errorf("%s: certificate %d would fail a strict check", host, i)
			}
		}
	}
}

func TestLeafHasOnlyTheUsagesAskedFor(t *testing.T) {
	asClient := x509.VerifyOptions{CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := verify(must(root.Leaf("worker", now, x509.ExtKeyUsageClientAuth)), asClient); err != nil {
		t.Error(err)
	}
	if _, err := verify(must(root.Leaf("worker", now)), asClient); err == nil {
		t.Error("a server's certificate passed as a client's")
	}
}

func TestNothingOutlivesItsIssuer(t *testing.T) {
	if end := must(intermediate.Leaf("api.test", now)).Leaf.NotAfter; !end.Equal(tomorrow) {
		t.Errorf("the leaf ends at %s", end)
	}
	long := must(x509.ParseCertificate(must(root.Intermediate("host", now, now.AddDate(100, 0, 0))).CertificateDER))
	if !long.NotAfter.Equal(must(x509.ParseCertificate(root.CertificateDER)).NotAfter) || !long.MaxPathLenZero {
		t.Errorf("the intermediate ends at %s, with path length %d", long.NotAfter, long.MaxPathLen)
	}
}

func TestRefusals(t *testing.T) {
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"intermediate of an intermediate": second(intermediate.Intermediate("deeper", now, tomorrow)),
		"intermediate in the past":        second(root.Intermediate("host", tomorrow, now)),
		"expired issuer":                  second(intermediate.Leaf("api.test", tomorrow.Add(time.Second))),
		"no host":                         second(intermediate.Leaf("", now)),
		"no issuer":                       second(certs.Issuer{}.Leaf("api.test", now)),
		"another's key":                   second(certs.Issuer{CertificateDER: root.CertificateDER, KeyDER: intermediate.KeyDER}.Leaf("api.test", now)),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
