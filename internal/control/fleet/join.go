package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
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
func (f *Fleet) NewToken(ctx context.Context, caller access.Caller) (token string, expiresAt time.Time, err error) {
	secret := make([]byte, mtls.SecretSize)
	rand.Read(secret)
	hash, expiresAt := sha256.Sum256(secret), store.Now().Add(TokenLifetime)
	err = f.store.Write(ctx, func(tx store.Tx) error {
		return cmp.Or(tx.AddJoinToken(ctx, hash[:], expiresAt), caller.Record(ctx, tx, caller.Tenant, ledger.JoinTokenMade, ""))
	})
	return mtls.JoinToken{Secret: secret, Root: f.keyring.Keys().Cluster.CertificateDER}.Encode(), expiresAt, err
}

// Join spends a token on a worker's key, and returns its certificates. A refusal spends nothing.
func (f *Fleet) Join(ctx context.Context, request *pb.JoinRequest) (chain [][]byte, err error) {
	name, hash := request.GetName(), sha256.Sum256(request.GetSecret())
	if !workerName.MatchString(name) || name == Local {
		return nil, fault.New(fault.Invalid, "a worker's name is 1 to 63 small letters, digits and inner dashes, and is not %q", Local)
	}
	err = f.store.Write(ctx, func(tx store.Tx) error {
		if err := tx.UseJoinToken(ctx, hash[:], request.GetPublicKey()); errors.Is(err, store.ErrNotFound) {
			return fault.New(fault.Unauthenticated, "the token has been used, has expired, or is unknown")
		} else if err != nil {
			return err
		}
		return admitOnce(ctx, tx, store.Worker{Name: name, PublicKey: request.GetPublicKey()})
	})
	if err != nil {
		return nil, err
	}
	return f.certify(name, request.GetPublicKey())
}

// JoinPod is Join for a pod whose UID Kubernetes has vouched for. It must be the one that was ordered under that name.
func (f *Fleet) JoinPod(ctx context.Context, name, uid string, publicKey []byte) (chain [][]byte, err error) {
	err = f.store.Write(ctx, func(tx store.Tx) error {
		switch pod, err := tx.Pod(ctx, name); {
		case err != nil && !errors.Is(err, store.ErrNotFound):
			return err
		case uid == "" || pod.UID != uid || (pod.State != store.PodSpare && pod.State != store.PodHeld):
			return ErrNotOrdered
		}
		return admitOnce(ctx, tx, store.Worker{Name: name, PublicKey: publicKey, Pod: uid})
	})
	if err != nil {
		return nil, err
	}
	return f.certify(name, publicKey)
}

// ErrNotOrdered refuses a pod.
var ErrNotOrdered = fault.New(fault.Unauthenticated, "this is not a pod that Writ is waiting for")

// admitOnce gives a key one name. A name passes to another key only from a machine that has no lease, and to a machine.
func admitOnce(ctx context.Context, tx store.Tx, joining store.Worker) error {
	if _, err := x509.ParsePKIXPublicKey(joining.PublicKey); err != nil {
		return fault.New(fault.Invalid, "the worker's key cannot be read")
	}
	sameKey, keyErr := tx.WorkerWithKey(ctx, joining.PublicKey)
	sameName, nameErr := tx.Worker(ctx, joining.Name)
	switch err := cmp.Or(unlessMissing(keyErr), unlessMissing(nameErr)); {
	case err != nil:
		return err
	case keyErr == nil && sameKey.Name != joining.Name:
		return fault.New(fault.Conflict, "this worker has joined as %s", sameKey.Name)
	case nameErr == nil && (sameName.Pod != joining.Pod || (keyErr != nil && sameName.Pod != "")):
		return fault.New(fault.Conflict, "another worker has the name %s, and a pod's name goes to no other", joining.Name)
	case nameErr == nil && keyErr != nil && !sameName.Fenced():
		return fault.New(fault.Conflict, "another worker has the name %s, and may still hold a lease", joining.Name)
	}
	return admit(ctx, tx, joining)
}

func unlessMissing(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// JoinLocal admits this server's own worker. Among replicas, only the first is named Local.
func (f *Fleet) JoinLocal(ctx context.Context, publicKey []byte) (name string, chain [][]byte, err error) {
	name = Local
	err = f.store.Write(ctx, func(tx store.Tx) error {
		own, ownErr := tx.WorkerWithKey(ctx, publicKey)
		_, firstErr := tx.Worker(ctx, Local)
		if ownErr == nil {
			name = own.Name
		} else if f.store.Shared() && firstErr == nil {
			hash := sha256.Sum256(publicKey)
			name = fmt.Sprintf("%s-%x", Local, hash[:4])
		}
		return cmp.Or(unlessMissing(ownErr), unlessMissing(firstErr), admit(ctx, tx, store.Worker{Name: name, PublicKey: publicKey}))
	})
	if err == nil {
		chain, err = f.certify(name, publicKey)
	}
	return name, chain, err
}

func admit(ctx context.Context, tx store.Tx, joining store.Worker) error {
	worker, err := tx.Worker(ctx, joining.Name)
	if errors.Is(err, store.ErrNotFound) {
		worker = store.Worker{Name: joining.Name, Pod: joining.Pod, State: store.WorkerSilent}
		worker.Beat, err = tx.NextBeat(ctx)
	}
	worker.PublicKey = joining.PublicKey
	return cmp.Or(err, tx.PutWorker(ctx, worker))
}

func (f *Fleet) certify(name string, publicKey []byte) ([][]byte, error) {
	now := time.Now()
	return f.keyring.Keys().Cluster.Certify(mtls.WorkerName(name), publicKey, now, now.Add(f.timing.Certificate))
}

// Recertify returns a new chain if the one that a worker showed is half spent, or under a root that has been replaced.
func (f *Fleet) Recertify(name string, shown *x509.Certificate) ([][]byte, error) {
	if time.Until(shown.NotAfter) > f.timing.Certificate/2 && f.keyring.Keys().HasIssued(shown) {
		return nil, nil
	}
	return f.certify(name, shown.RawSubjectPublicKeyInfo)
}
