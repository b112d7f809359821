package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// TokenLifetime is how long a join token can be used.
	TokenLifetime = time.Hour
	// Local is the name of a server's own worker.
	Local = "local"
)

// workerName fits in a certificate's host name.
var workerName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// NewToken returns a token that admits one worker.
func (f *Fleet) NewToken(ctx context.Context) (token string, expiresAt time.Time, err error) {
	secret := make([]byte, mtls.SecretSize)
	rand.Read(secret)
	hash, expiresAt := sha256.Sum256(secret), store.Now().Add(TokenLifetime)
	err = f.store.Write(ctx, func(tx store.Tx) error { return tx.AddJoinToken(ctx, hash[:], expiresAt) })
	return mtls.JoinToken{Secret: secret, Root: f.keyring.Keys().Cluster.CertificateDER}.Encode(), expiresAt, err
}

// Join spends a token on a worker's key, and returns its certificates. A refusal spends nothing.
func (f *Fleet) Join(ctx context.Context, request *pb.JoinRequest) (chain [][]byte, err error) {
	name, hash := request.GetName(), sha256.Sum256(request.GetSecret())
	if !workerName.MatchString(name) || name == Local {
		return nil, fault.New(fault.Invalid, "a worker's name is 1 to 63 small letters, digits and inner dashes, and is not %q", Local)
	}
	if _, err := x509.ParsePKIXPublicKey(request.GetPublicKey()); err != nil {
		return nil, fault.New(fault.Invalid, "the worker's key cannot be read")
	}
	err = f.store.Write(ctx, func(tx store.Tx) error {
		if err := tx.UseJoinToken(ctx, hash[:], request.GetPublicKey()); errors.Is(err, store.ErrNotFound) {
			return fault.New(fault.Unauthenticated, "the token has been used, has expired, or is unknown")
		} else if err != nil {
			return err
		}
		workers, err := tx.Workers(ctx)
		for _, other := range workers {
			switch sameKey := bytes.Equal(other.PublicKey, request.GetPublicKey()); {
			case sameKey && other.Name != name:
				return fault.New(fault.Conflict, "this worker has joined as %s", other.Name)
			case !sameKey && other.Name == name && !other.Fenced():
				return fault.New(fault.Conflict, "another worker has the name %s, and may still hold a lease", name)
			}
		}
		return cmp.Or(err, admit(ctx, tx, name, request.GetPublicKey()))
	})
	if err != nil {
		return nil, err
	}
	return f.certify(name, request.GetPublicKey())
}

// JoinLocal admits this server's own worker. Among replicas, only the first is named Local.
func (f *Fleet) JoinLocal(ctx context.Context, publicKey []byte) (name string, chain [][]byte, err error) {
	name = Local
	err = f.store.Write(ctx, func(tx store.Tx) error {
		workers, err := tx.Workers(ctx)
		if at := slices.IndexFunc(workers, func(w store.Worker) bool { return bytes.Equal(w.PublicKey, publicKey) }); at >= 0 {
			name = workers[at].Name
		} else if f.store.Shared() && slices.ContainsFunc(workers, func(w store.Worker) bool { return w.Name == Local }) {
			hash := sha256.Sum256(publicKey)
			name = fmt.Sprintf("%s-%x", Local, hash[:4])
		}
		return cmp.Or(err, admit(ctx, tx, name, publicKey))
	})
	if err == nil {
		chain, err = f.certify(name, publicKey)
	}
	return name, chain, err
}

func admit(ctx context.Context, tx store.Tx, name string, publicKey []byte) error {
	worker, err := tx.Worker(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		worker, err = store.Worker{Name: name, State: store.WorkerSilent}, nil
	}
	worker.PublicKey = publicKey
	return cmp.Or(err, tx.PutWorker(ctx, worker))
}

func (f *Fleet) certify(name string, publicKey []byte) ([][]byte, error) {
	now := time.Now()
	return f.keyring.Keys().Cluster.Certify(mtls.WorkerName(name), publicKey, now, now.Add(f.timing.Certificate))
}

// Recertify returns a new chain if the one that a worker showed is half spent.
func (f *Fleet) Recertify(name string, shown *x509.Certificate) ([][]byte, error) {
	if time.Until(shown.NotAfter) > f.timing.Certificate/2 {
		return nil, nil
	}
	return f.certify(name, shown.RawSubjectPublicKeyInfo)
}
