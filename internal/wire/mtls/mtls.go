// Package mtls names the control plane and workers to each other, under one private root.
package mtls

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// ControlName is in the control plane's certificate.
const ControlName = "control.writ.internal"

// ControlURL is what a worker calls. Its dialer decides where that is.
const ControlURL = "https://" + ControlName

const workerSuffix = ".worker.writ.internal"

// WorkerName is in a worker's certificate.
func WorkerName(worker string) string { return worker + workerSuffix }

// CallingWorker returns the worker that made a request, or "".
func CallingWorker(r *http.Request) string {
	if r.TLS == nil {
		return ""
	}
	if worker, isWorker := strings.CutSuffix(peerName(*r.TLS), workerSuffix); isWorker {
		return worker
	}
	return ""
}

func peerName(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 || len(state.VerifiedChains[0][0].DNSNames) != 1 {
		return ""
	}
	return state.VerifiedChains[0][0].DNSNames[0]
}

// Identity is one party's certificate, and the roots that it expects of the other. Both are asked at each handshake, since they are renewed.
type Identity struct {
	Certificate func() *tls.Certificate
	Roots       func() *x509.CertPool
}

// ParseRoots reads certificates in DER, one after another.
func ParseRoots(der []byte) (*x509.CertPool, error) {
	roots, err := x509.ParseCertificates(der)
	if err != nil || len(roots) == 0 {
		return nil, cmp.Or(err, errors.New("there is no root"))
	}
	pool := x509.NewCertPool()
	for _, root := range roots {
		pool.AddCert(root)
	}
	return pool, nil
}

// ControlServer accepts any certificate of the root's, or none from a worker that is joining. CallingWorker then says whose it is.
func (i Identity) ControlServer() *tls.Config { return i.server(tls.VerifyClientCertIfGiven, nil) }

// server does all its work in GetConfigForClient, which one that serves others too can call from its own.
func (i Identity) server(auth tls.ClientAuthType, verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{
			MinVersion: tls.VersionTLS13, ClientAuth: auth, ClientCAs: i.Roots(), VerifyConnection: verify, SessionTicketsDisabled: true,
			Certificates: []tls.Certificate{*i.Certificate()},
		}, nil
	}}
}

// WorkerServer accepts the control plane alone.
func (i Identity) WorkerServer() *tls.Config {
	return i.server(tls.RequireAndVerifyClientCert, func(state tls.ConnectionState) error {
		if peerName(state) != ControlName {
			return errors.New("only the control plane may call a worker")
		}
		return nil
	})
}

// ErrUnreached marks a failure to connect, after which nothing of a call has been sent.
var ErrUnreached = errors.New("cannot connect")

// Dial opens the connection that TLS runs over.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Transport reaches the party with the given name and, unless that is nil, public key. It speaks
// HTTP/1.1: on a shared HTTP/2 connection, one stalled guest could hold up every other's calls.
func (i Identity) Transport(name string, publicKey []byte, dial Dial) *http.Transport {
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: name,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return i.Certificate(), nil },
		VerifyConnection: func(state tls.ConnectionState) error {
			if publicKey != nil && !bytes.Equal(state.PeerCertificates[0].RawSubjectPublicKeyInfo, publicKey) {
				return errors.New("the certificate is of an earlier worker with that name")
			}
			return nil
		},
	}
	return &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			const patience = 10 * time.Second
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			raw, err := dial(ctx, network, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
			}
			present := config.Clone()
			present.RootCAs = i.Roots()
			conn := tls.Client(raw, present)
			if err := conn.HandshakeContext(ctx); err != nil {
				raw.Close()
				return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
			}
			return conn, nil
		},
	}
}
