package catalog

import (
	"cmp"
	"context"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Reseal puts all that is sealed under another master key, at once. It may be repeated.
// It also replaces the keys of ledgers and tokens, whose first are derived from the first master key.
func Reseal(ctx context.Context, db *store.Store, from, to keyring.Master, by string, withdraw bool) error {
	again := func(place string, sealed []byte) ([]byte, error) {
		value, err := from.Unseal(place, sealed)
		if err != nil {
			value, err = to.Unseal(place, sealed)
		}
		return to.Seal(place, value), err
	}
	err := db.Write(ctx, func(tx store.Tx) error {
		return cmp.Or(tx.Reseal(ctx, store.Resealer{
			PrivateKey: func(key store.PrivateKey) ([]byte, error) { return again(keyring.PlaceOf(key), key.Sealed) },
			Secret: func(secret store.Secret) ([]byte, error) {
				return again(place(secret.Tenant, secret.Name), secret.Sealed)
			},
			Hidden: func(tenant string, sealed []byte) ([]byte, error) { return again(settingsPlace(tenant), sealed) },
		}), tx.AppendAct(ctx, access.DefaultTenant, ledger.Act(ledger.OwnKeyRotated, by, "master")))
	})
	if err != nil {
		return err
	}
	keys, err := keyring.Open(ctx, db, to)
	for _, purpose := range []string{keyring.ForLedger, keyring.ForTokens} {
		if err == nil {
			_, err = keys.Rotate(ctx, keyring.Rotation{
				Purpose: purpose, Withdraw: withdraw, Delivered: func(context.Context, int64) error { return nil },
				Record: func(tx store.Tx, kind ledger.Kind, details ...string) error {
					return tx.AppendAct(ctx, access.DefaultTenant, ledger.Act(kind, by, purpose, details...))
				},
			})
		}
	}
	return err
}
