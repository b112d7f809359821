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
func Reseal(ctx context.Context, db *store.Store, from, to keyring.Master, by string) error {
	again := func(place string, sealed []byte) ([]byte, error) {
		value, err := from.Unseal(place, sealed)
		if err != nil {
			value, err = to.Unseal(place, sealed)
		}
		return to.Seal(place, value), err
	}
	return db.Write(ctx, func(tx store.Tx) error {
		return cmp.Or(tx.Reseal(ctx, store.Resealer{
			PrivateKey: func(key store.PrivateKey) ([]byte, error) { return again(keyring.PlaceOf(key), key.Sealed) },
			Secret: func(secret store.Secret) ([]byte, error) {
				return again(place(secret.Tenant, secret.Name), secret.Sealed)
			},
			Hidden: func(tenant string, sealed []byte) ([]byte, error) { return again(settingsPlace(tenant), sealed) },
		}), tx.AppendAct(ctx, access.DefaultTenant, ledger.Act(ledger.OwnKeyRotated, by, "master")))
	})
}
