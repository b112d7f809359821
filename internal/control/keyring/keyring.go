// Package keyring holds the installation's private keys. None of them leaves the control plane.
package keyring

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/certs"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/mtls"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// What each key is for. The first three are Ed25519 seeds, the others certificate authorities.
const (
	ForGrants  = "grant"
	ForLedger  = "ledger"
	ForTokens  = "token"
	ForGateway = "gateway-root"
	ForCluster = "cluster-root"
	ForAPI     = "api-root"
)

var rootNames = map[string]string{ForGateway: "Writ gateway", ForCluster: "Writ cluster", ForAPI: "Writ API"}

// firstRoot follows its purpose in the ID of an installation's first root.
const firstRoot = "-1"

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
	// The roots that new guests trust, that Writ's own processes trust, and that clients of a server with no other certificate trust.
	Gateway, Cluster, API certs.Issuer
	GatewayID             string
	// ClusterRoots are the DER of all that are trusted, one after another, and APIRoots the PEM.
	ClusterRoots, APIRoots []byte
	// Replaced is closed when there are newer Keys.
	Replaced chan struct{}

	gateways       map[string]certs.Issuer
	control        mtls.Identity
	nextRetirement time.Time
}

// GatewayRoot returns the root that a guest was given or, if that has been withdrawn, the present one. An empty ID is the first's.
func (keys *Keys) GatewayRoot(id string) (root certs.Issuer, kept bool) {
	if root, kept = keys.gateways[cmp.Or(id, ForGateway+firstRoot)]; !kept {
		root = keys.Gateway
	}
	return root, kept
}

// Open loads the keys, which it makes in a new database.
func Open(ctx context.Context, db *store.Store, master Master) (*Keyring, error) {
	k := &Keyring{store: db, master: master}
	return k, k.change(ctx, func(tx store.Tx) error {
		if rows, err := tx.PrivateKeys(ctx); err != nil || len(rows) > 0 {
			return err
		}
		gateway, gatewayErr := k.newRoot(ForGateway, firstRoot)
		cluster, clusterErr := k.newRoot(ForCluster, firstRoot)
		api, apiErr := k.newRoot(ForAPI, firstRoot)
		if err := errors.Join(gatewayErr, clusterErr, apiErr); err != nil {
			return err
		}
		return put(ctx, tx, k.newSigningKey(ForGrants, randomSeed()), k.newSigningKey(ForLedger, master.ledgerSeed),
			k.newSigningKey(ForTokens, master.tokenSeed), gateway, cluster, api)
	})
}

// Keys returns the present keys.
func (k *Keyring) Keys() *Keys { return k.current.Load() }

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
	keys, grantKeys := &Keys{Published: signing.KeySet{}, Replaced: make(chan struct{}), gateways: map[string]certs.Issuer{}}, signing.KeySet{}
	for _, row := range rows {
		secret, err := k.master.Unseal(PlaceOf(row), row.Sealed)
		if err == nil {
			err = keys.add(row, secret, grantKeys)
		}
		if err != nil {
			return nil, err
		}
	}
	if keys.control, err = keys.Identity(mtls.ControlName); err != nil {
		return nil, err
	}
	jwks, err := json.Marshal(grantKeys)
	keys.GrantKeys = &pb.KeySet{Version: version, Jwks: jwks}
	return keys, err
}

func (keys *Keys) add(row store.PrivateKey, secret []byte, grantKeys signing.KeySet) error {
	inUse := row.RetireAt.IsZero()
	if !inUse && (keys.nextRetirement.IsZero() || row.RetireAt.Before(keys.nextRetirement)) {
		keys.nextRetirement = row.RetireAt
	}
	if rootNames[row.Purpose] != "" {
		return keys.addRoot(row, secret, inUse)
	}
	key, accepted := signing.KeyFromSeed([keySize]byte(secret)), keys.Published
	if row.Purpose == ForGrants {
		accepted = grantKeys
	}
	if accepted[row.ID] = key.Public(); inUse {
		*map[string]*signing.Key{ForGrants: &keys.Grant, ForLedger: &keys.Ledger, ForTokens: &keys.Token}[row.Purpose] = key
	}
	return nil
}

func (keys *Keys) addRoot(row store.PrivateKey, secret []byte, inUse bool) error {
	var root certs.Issuer
	if err := json.Unmarshal(secret, (*storedIssuer)(&root)); err != nil {
		return err
	}
	switch row.Purpose {
	case ForGateway:
		if keys.gateways[row.ID] = root; inUse {
			keys.Gateway, keys.GatewayID = root, row.ID
		}
	case ForCluster:
		if keys.ClusterRoots = append(keys.ClusterRoots, root.CertificateDER...); inUse {
			keys.Cluster = root
		}
	case ForAPI:
		if keys.APIRoots = append(keys.APIRoots, root.PEM()...); inUse {
			keys.API = root
		}
	}
	return nil
}

// PlaceOf is what a key is sealed for.
func PlaceOf(row store.PrivateKey) string { return "key " + row.Purpose + "/" + row.ID }

func (k *Keyring) newSigningKey(purpose string, seed [keySize]byte) store.PrivateKey {
	row := store.PrivateKey{ID: signing.KeyFromSeed(seed).ID, Purpose: purpose}
	row.Sealed = k.master.Seal(PlaceOf(row), seed[:])
	return row
}

// storedIssuer is a certificate authority as it is sealed.
type storedIssuer struct {
	CertificateDER []byte `json:"certificate"`
	KeyDER         []byte `json:"key"`
}

func (k *Keyring) newRoot(purpose, suffix string) (store.PrivateKey, error) {
	row := store.PrivateKey{ID: purpose + suffix, Purpose: purpose}
	// Some verifiers try only the first root that has an issuer's name.
	root, err := certs.NewRoot(rootNames[purpose]+strings.TrimPrefix(suffix, firstRoot), time.Now())
	if err != nil {
		return row, err
	}
	encoded, err := json.Marshal(storedIssuer(root))
	row.Sealed = k.master.Seal(PlaceOf(row), encoded)
	return row, err
}
