package podstest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Worker renews its lease only when it is told to.
type Worker struct {
	Name string

	runtime     string
	certificate atomic.Pointer[tls.Certificate]
	renewals    atomic.Int64
	handler     http.Handler
}

// Standin is a worker that has been put in the store, in its first session, without joining.
func Standin(intake http.Handler, name string, publicKey []byte) *Worker {
	w := &Worker{Name: name, handler: intake}
	w.certificate.Store(&tls.Certificate{Leaf: &x509.Certificate{
		DNSNames: []string{mtls.WorkerName(name)}, RawSubjectPublicKeyInfo: publicKey, NotAfter: time.Now().AddDate(1, 0, 0),
	}})
	return w
}

// NewKey returns a worker's, and its public part.
func NewKey() (*ecdsa.PrivateKey, []byte) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // neither can fail
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	return key, public
}

func (w *Worker) boot(token string) {
	ctx := context.Background()
	key, public := NewKey()
	request := &pb.JoinRequest{Name: w.Name, PodToken: token, PublicKey: public}
	joined, err := w.Control().Join(ctx, request)
	for began := time.Now(); connect.CodeOf(err) == connect.CodeUnavailable && time.Since(began) < 30*time.Second; {
		time.Sleep(time.Millisecond)
		joined, err = w.Control().Join(ctx, request)
	}
	if err != nil {
		return
	}
	leaf, _ := x509.ParseCertificate(joined.GetCertificates()[0])
	w.certificate.Store(&tls.Certificate{Certificate: joined.GetCertificates(), PrivateKey: key, Leaf: leaf})
	if _, err := w.Control().Register(ctx, &pb.RegisterRequest{Substrate: identity.GVisor, Runtime: w.runtime, Slots: 8}); err == nil {
		_ = w.Renew(ctx) // it may have been dismissed already
	}
}

// Renew asks for a lease.
func (w *Worker) Renew(ctx context.Context) error {
	_, err := w.Control().Renew(ctx, &pb.RenewRequest{Session: 1, Number: w.renewals.Add(1)})
	return err
}

// Control calls the replica within this process, as over a connection whose handshake is done.
func (w *Worker) Control() pb.ControlServiceClient {
	return pb.NewControlServiceClient(w, mtls.ControlURL)
}

// Do implements connect.HTTPClient.
func (w *Worker) Do(request *http.Request) (*http.Response, error) {
	if own := w.certificate.Load(); own != nil {
		chain := []*x509.Certificate{own.Leaf}
		request.TLS = &tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}
	}
	if request.Body == nil {
		request.Body = http.NoBody
	}
	answer := httptest.NewRecorder()
	w.handler.ServeHTTP(answer, request)
	return answer.Result(), nil
}
