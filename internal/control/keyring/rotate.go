package keyring

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// probation is how long a new key is accepted if its rotation is never finished.
	probation = 5 * time.Minute
	// month is the longest life of a token, and a worker's certificate by default.
	month   = 30 * 24 * time.Hour
	forever = 100 * 365 * 24 * time.Hour
)

// overlaps are how long a key stays good after it has been replaced. Exports and snapshots can be kept for any time.
var overlaps = map[string]time.Duration{
	ForGrants: grant.Lifetime + 2*grant.Skew, ForTokens: month, ForCluster: month, ForAPI: month, ForLedger: forever, ForGateway: forever,
}

// Rotation asks for a key to be replaced.
type Rotation struct {
	Purpose string
	// Withdraw stops all earlier keys of that purpose from being accepted, as is due if one has leaked.
	Withdraw bool
	// Delivered returns when all who must accept a key have a version of the keyring.
	Delivered func(ctx context.Context, version int64) error
	// Record is called in the transaction that puts the new key in use.
	Record func(tx store.Tx, kind ledger.Kind, details ...string) error
}

// Rotate returns the new key's ID. That signs nothing until it has been delivered, so no check fails because of it.
func (k *Keyring) Rotate(ctx context.Context, r Rotation) (id string, err error) {
	overlap, known := overlaps[r.Purpose]
	if !known {
		return "", fault.New(fault.Invalid, "the purpose must be %s, %s, %s, %s, %s or %s", ForGrants, ForLedger, ForTokens, ForGateway, ForCluster, ForAPI)
	}
	k.changing.Lock()
	defer k.changing.Unlock()
	next := k.newSigningKey(r.Purpose, randomSeed())
	if rootNames[r.Purpose] != "" {
		next, err = k.newRoot(r.Purpose, ids.New("-"))
	}
	changeAndDeliver := func(edit func(store.Tx) error) error {
		if err := k.change(ctx, edit); err != nil {
			return err
		}
		return r.Delivered(ctx, k.Keys().GrantKeys.GetVersion())
	}
	if next.RetireAt = time.Now().Add(probation); err == nil {
		err = changeAndDeliver(func(tx store.Tx) error { return put(ctx, tx, next) })
	}
	if err != nil {
		return "", err
	}
	next.RetireAt = time.Time{}
	use := func(tx store.Tx) error {
		// Another replica may have rotated meanwhile.
		inUse := func(old store.PrivateKey) bool { return old.RetireAt.IsZero() }
		return cmp.Or(retire(ctx, tx, r.Purpose, inUse, time.Now().Add(overlap)), put(ctx, tx, next), r.Record(tx, ledger.OwnKeyRotated, "id", next.ID))
	}
	if !r.Withdraw {
		return next.ID, k.change(ctx, use)
	}
	// A worker that has not taken up the new key by now must not keep a leaked one good.
	if err := changeAndDeliver(use); err != nil && !fault.Is(err, fault.Unavailable) {
		return "", err
	}
	ctx = context.WithoutCancel(ctx)
	return next.ID, k.change(ctx, func(tx store.Tx) error {
		replaced, now := func(old store.PrivateKey) bool { return !old.RetireAt.IsZero() }, time.Now()
		return cmp.Or(retire(ctx, tx, r.Purpose, replaced, now), tx.DeleteRetiredKeys(ctx, now), r.Record(tx, ledger.OwnKeysWithdrawn))
	})
}

func retire(ctx context.Context, tx store.Tx, purpose string, due func(store.PrivateKey) bool, at time.Time) error {
	rows, err := tx.PrivateKeys(ctx)
	for _, old := range rows {
		if old.Purpose == purpose && due(old) {
			old.RetireAt = at
			err = cmp.Or(err, put(ctx, tx, old))
		}
	}
	return err
}

// Retire withdraws the keys whose overlap is over.
func (k *Keyring) Retire(ctx context.Context, now time.Time) error {
	if due := k.Keys().nextRetirement; due.IsZero() || now.Before(due) || !k.changing.TryLock() {
		return nil
	}
	defer k.changing.Unlock()
	return k.change(ctx, func(tx store.Tx) error { return tx.DeleteRetiredKeys(ctx, now) })
}
