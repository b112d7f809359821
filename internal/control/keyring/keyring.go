// Package keyring holds the installation's private keys. None of them leaves the control plane.
package keyring

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// What each key is for. The first three are Ed25519 seeds, the others certificate authorities.
const (
	forGrants  = "grant"
	forLedger  = "ledger"
	forTokens  = "token"
	forGateway = "gateway-root"
	forCluster = "cluster-root"
	forAPI     = "api-root"
)

// overlap is how long a key stays good after it has signed its last grant.
const overlap = grant.Lifetime + 2*grant.Skew

// Keyring is safe for concurrent use.
type Keyring struct {
	store   *store.Store
	master  Master
	current atomic.Pointer[Keys]
	// changing is held through a rotation.
	changing sync.Mutex
}

// Keys is the keyring at one moment.
type Keys struct {
	Grant, Ledger, Token signing.Key
	// GrantKeys are what workers and hosts accept, and Published what verifies ledgers and minted tokens.
	GrantKeys *pb.KeySet
	Published signing.KeySet
	// The roots that guests trust, that Writ's own processes trust, and that clients of a server with no other certificate trust.
	Gateway, Cluster, API certs.Issuer
	// Replaced is closed when there are newer Keys.
	Replaced chan struct{}

	nextRetirement time.Time
}

// Open loads the keys, which it makes in a new database.
func Open(ctx context.Context, db *store.Store, master Master) (*Keyring, error) {
	k := &Keyring{store: db, master: master}
	return k, k.change(ctx, func(tx store.Tx) error {
		if rows, err := tx.PrivateKeys(ctx); err != nil || len(rows) > 0 {
			return err
		}
		gateway, gatewayErr := k.newRoot(forGateway, "Writ gateway")
		cluster, clusterErr := k.newRoot(forCluster, "Writ cluster")
		api, apiErr := k.newRoot(forAPI, "Writ API")
		if err := errors.Join(gatewayErr, clusterErr, apiErr); err != nil {
			return err
		}
		return put(ctx, tx, k.newSigningKey(forGrants, randomSeed()), k.newSigningKey(forLedger, master.ledgerSeed),
			k.newSigningKey(forTokens, master.tokenSeed), gateway, cluster, api)
	})
}

// Keys returns the present keys.
func (k *Keyring) Keys() *Keys { return k.current.Load() }

// Rotate replaces the key that signs grants. The new one signs nothing until
// delivered says that every worker has that version, and the old one is accepted until its grants have expired.
func (k *Keyring) Rotate(ctx context.Context, delivered func(ctx context.Context, version int64) error) (id string, err error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	next := k.newSigningKey(forGrants, randomSeed())
	next.RetireAt = time.Now().Add(overlap)
	if err := k.change(ctx, func(tx store.Tx) error { return put(ctx, tx, next) }); err != nil {
		return "", err
	}
	if err := delivered(ctx, k.Keys().GrantKeys.GetVersion()); err != nil {
		return "", err
	}
	next.RetireAt = time.Time{}
	return next.ID, k.change(ctx, func(tx store.Tx) error {
		// Another replica may have rotated meanwhile.
		rows, err := tx.PrivateKeys(ctx)
		for _, old := range rows {
			if old.Purpose == forGrants && old.RetireAt.IsZero() {
				old.RetireAt = time.Now().Add(overlap)
				err = cmp.Or(err, put(ctx, tx, old))
			}
		}
		return cmp.Or(err, put(ctx, tx, next))
	})
}

// Retire withdraws the keys whose overlap is over.
func (k *Keyring) Retire(ctx context.Context, now time.Time) error {
	if due := k.Keys().nextRetirement; due.IsZero() || now.Before(due) || !k.changing.TryLock() {
		return nil
	}
	defer k.changing.Unlock()
	return k.change(ctx, func(tx store.Tx) error { return tx.DeleteRetiredKeys(ctx, now) })
}

func put(ctx context.Context, tx store.Tx, rows ...store.PrivateKey) (err error) {
	for _, row := range rows {
		err = errors.Join(err, tx.PutPrivateKey(ctx, row))
	}
	return err
}

func (k *Keyring) change(ctx context.Context, edit func(store.Tx) error) error {
	var keys *Keys
	err := k.store.Write(ctx, func(tx store.Tx) error {
		if err := edit(tx); err != nil {
			return err
		}
		version, err := tx.NextKeySetVersion(ctx)
		if err == nil {
			keys, err = k.load(ctx, tx.Reader, version)
		}
		return err
	})
	if err == nil {
		k.install(keys)
	}
	return err
}

// Refresh takes up what another replica has changed.
func (k *Keyring) Refresh(ctx context.Context) error {
	version, err := k.store.KeySetVersion(ctx)
	if err != nil || version <= k.Keys().GrantKeys.GetVersion() {
		return err
	}
	keys, err := k.load(ctx, k.store.Reader, version)
	if err == nil {
		k.install(keys)
	}
	return err
}

func (k *Keyring) install(keys *Keys) {
	for old := k.Keys(); old == nil || old.GrantKeys.GetVersion() < keys.GrantKeys.GetVersion(); old = k.Keys() {
		if k.current.CompareAndSwap(old, keys) && old != nil {
			close(old.Replaced)
		}
	}
}

func (k *Keyring) load(ctx context.Context, db store.Reader, version int64) (*Keys, error) {
	rows, err := db.PrivateKeys(ctx)
	if err != nil {
		return nil, err
	}
	keys, grantKeys := &Keys{Published: signing.KeySet{}, Replaced: make(chan struct{})}, signing.KeySet{}
	for _, row := range rows {
		secret, err := k.master.Unseal(place(row), row.Sealed)
		if err == nil {
			err = keys.add(row, secret, grantKeys)
		}
		if err != nil {
			return nil, err
		}
	}
	jwks, err := json.Marshal(grantKeys)
	keys.GrantKeys = &pb.KeySet{Version: version, Jwks: jwks}
	return keys, err
}

func (keys *Keys) add(row store.PrivateKey, secret []byte, grantKeys signing.KeySet) error {
	switch row.Purpose {
	case forGateway:
		return unmarshalIssuer(secret, &keys.Gateway)
	case forCluster:
		return unmarshalIssuer(secret, &keys.Cluster)
	case forAPI:
		return unmarshalIssuer(secret, &keys.API)
	case forLedger:
		keys.Ledger = signing.KeyFromSeed([keySize]byte(secret))
		keys.Published[row.ID] = keys.Ledger.Public()
	case forTokens:
		keys.Token = signing.KeyFromSeed([keySize]byte(secret))
		keys.Published[row.ID] = keys.Token.Public()
	case forGrants:
		key := signing.KeyFromSeed([keySize]byte(secret))
		grantKeys[row.ID] = key.Public()
		if row.RetireAt.IsZero() {
			keys.Grant = key
		} else if keys.nextRetirement.IsZero() || row.RetireAt.Before(keys.nextRetirement) {
			keys.nextRetirement = row.RetireAt
		}
	}
	return nil
}

func place(row store.PrivateKey) string { return "key " + row.Purpose + "/" + row.ID }

func (k *Keyring) newSigningKey(purpose string, seed [keySize]byte) store.PrivateKey {
	row := store.PrivateKey{ID: signing.KeyFromSeed(seed).ID, Purpose: purpose}
	row.Sealed = k.master.Seal(place(row), seed[:])
	return row
}

// storedIssuer is a certificate authority as it is sealed.
type storedIssuer struct {
	CertificateDER []byte `json:"certificate"`
	KeyDER         []byte `json:"key"`
}

func unmarshalIssuer(data []byte, issuer *certs.Issuer) error {
	return json.Unmarshal(data, (*storedIssuer)(issuer))
}

func (k *Keyring) newRoot(purpose, name string) (store.PrivateKey, error) {
	row := store.PrivateKey{ID: purpose + "-1", Purpose: purpose}
	root, err := certs.NewRoot(name, time.Now())
	if err != nil {
		return row, err
	}
	encoded, err := json.Marshal(storedIssuer(root))
	row.Sealed = k.master.Seal(place(row), encoded)
	return row, err
}
