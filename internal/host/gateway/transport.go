package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"time"
)

// A transportKey names a pool of connections. A renewal that changes a host's
// route changes its key, so no connection made under the old one is used again.
type transportKey struct {
	route
	cleartextHTTP2 bool
}

// targetKey carries a request's target to its transport's dialer.
type targetKey struct{}

func (s *step) transport(key transportKey) (transport *http.Transport, err error) {
	open := s.whileOpen(func() {
		if transport = s.transports[key]; transport != nil {
			return
		}
		if transport, err = s.newTransport(key); err == nil {
			s.transports[key] = transport
		}
	})
	if !open {
		return nil, errStepEnded
	}
	return transport, err
}

func (s *step) newTransport(key transportKey) (*http.Transport, error) {
	verification, err := key.tlsConfig()
	if err != nil {
		return nil, err
	}
	var protocols http.Protocols
	protocols.SetHTTP1(!key.cleartextHTTP2)
	protocols.SetHTTP2(!key.cleartextHTTP2)
	protocols.SetUnencryptedHTTP2(key.cleartextHTTP2)
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			t, _ := ctx.Value(targetKey{}).(target)
			conn, err := s.dial(s.ctx, t)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		Protocols:              &protocols,
		TLSClientConfig:        verification,
		TLSHandshakeTimeout:    DialTimeout,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		MaxIdleConns:           maxIdleUpstreams,
		MaxIdleConnsPerHost:    maxIdleUpstreams,
		IdleConnTimeout:        idleUpstreamTimeout,
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
	}, nil
}

func (r route) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.caPEM != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(r.caPEM)) {
			return nil, errors.New("the upstream's CA file holds no certificate")
		}
	}
	if r.origin.host != "" {
		// crypto/tls can check only one name, so this takes over its verification.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyForEither(state.PeerCertificates, config.RootCAs, r.host, r.origin.host)
		}
	}
	return config, nil
}

func verifyForEither(chain []*x509.Certificate, roots *x509.CertPool, name, otherName string) error {
	options := x509.VerifyOptions{DNSName: name, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if chain[0].VerifyHostname(name) != nil {
		options.DNSName = otherName
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
