package uplink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Uplink is safe for concurrent use.
type Uplink struct {
	pb.ControlServiceClient
	// Identity is also what the worker serves with.
	Identity mtls.Identity

	certificate atomic.Pointer[tls.Certificate]
	roots       atomic.Pointer[x509.CertPool]
	replicas    []*http.Transport
	// preferred counts up through replicas.
	preferred atomic.Uint32

	mu          sync.Mutex
	credentials Credentials
	// keysVersion is that of the answer which the roots came with.
	keysVersion int64
}

// New reaches the replicas at these addresses. Without certificates it can only join.
func New(credentials Credentials, addresses []string) (*Uplink, error) {
	roots, err := mtls.ParseRoots(credentials.Root)
	if err != nil {
		return nil, fmt.Errorf("read the control plane's root: %w", err)
	}
	u := &Uplink{credentials: credentials}
	u.certificate.Store(&tls.Certificate{Certificate: credentials.Certificates, PrivateKey: credentials.signer})
	u.Identity = mtls.Identity{Certificate: u.certificate.Load, Roots: u.roots.Load}
	u.roots.Store(roots)
	for _, address := range addresses {
		u.replicas = append(u.replicas, u.Identity.Transport(mtls.ControlName, nil, dialing(address)))
	}
	u.ControlServiceClient = pb.NewControlServiceClient(u, mtls.ControlURL)
	return u, nil
}

// Enrol trades a token for a certificate.
func Enrol(ctx context.Context, credentials Credentials, addresses []string, root []byte, request *pb.JoinRequest) (*Uplink, error) {
	// A service keeps its token in its configuration, and that token's root may have been withdrawn since.
	token := sha256.Sum256(request.GetSecret())
	if credentials.Name != "" && bytes.Equal(credentials.Token, token[:]) {
		return New(credentials, addresses)
	}
	credentials.Token = token[:]
	credentials.Name, credentials.Root, credentials.Certificates = request.GetName(), root, nil
	u, err := New(credentials, addresses)
	if err != nil {
		return nil, err
	}
	if request.PublicKey, err = credentials.PublicKey(); err != nil {
		return nil, err
	}
	joined, err := u.Join(ctx, request)
	if err != nil {
		u.Close()
		return nil, err
	}
	return u, u.Recertify(joined.GetCertificates())
}

// Renew also takes up the roots that the answer has, unless a replica that is behind gave it.
func (u *Uplink) Renew(ctx context.Context, request *pb.RenewRequest) (*pb.RenewResponse, error) {
	answer, err := u.ControlServiceClient.Renew(ctx, request)
	u.mu.Lock()
	defer u.mu.Unlock()
	if err != nil || answer.GetKeys().GetVersion() <= u.keysVersion {
		return answer, err
	}
	if roots, err := mtls.ParseRoots(answer.GetRoots()); err == nil && !bytes.Equal(answer.GetRoots(), u.credentials.Root) {
		next := u.credentials
		// Without a lease it does not say that it has them, so the rotation fails rather than leave it behind at its next start.
		if next.Root = answer.GetRoots(); next.save() != nil {
			return nil, errors.New("the control plane's new root cannot be stored")
		}
		u.credentials = next
		u.roots.Store(roots)
	}
	u.keysVersion = answer.GetKeys().GetVersion()
	return answer, nil
}

// Recertify stores and uses a new chain.
func (u *Uplink) Recertify(chain [][]byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.credentials.Certificates = chain
	u.certificate.Store(&tls.Certificate{Certificate: chain, PrivateKey: u.credentials.signer})
	u.Close()
	return u.credentials.save()
}
