// Package mtls names the control plane and workers to each other, under one private root.
package mtls

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"
	"time"
)

// ControlName is in the control plane's certificate.
const ControlName = "control.writ.internal"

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

// Identity is one party's certificate, and the root that it expects of the other.
type Identity struct {
	Certificate tls.Certificate
	Roots       *x509.CertPool
}

// ControlServer accepts any certificate of the root's. CallingWorker then says whose it is.
func (i Identity) ControlServer() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{i.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: i.Roots}
}

// WorkerServer accepts the control plane alone.
func (i Identity) WorkerServer() *tls.Config {
	config := i.ControlServer()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if peerName(state) != ControlName {
			return errors.New("only the control plane may call a worker")
		}
		return nil
	}
	return config
}

// Transport reaches the party with the given name. It speaks HTTP/1.1: on a
// shared HTTP/2 connection, one stalled guest could hold up every other's calls.
func (i Identity) Transport(name string) *http.Transport {
	return &http.Transport{
		TLSClientConfig:    &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{i.Certificate}, RootCAs: i.Roots, ServerName: name},
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second,
	}
}
