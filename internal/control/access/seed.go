package access

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/control/store"
)

var keyForm = regexp.MustCompile(`^e2b_[0-9a-f]{40}$`)

// Seed is Bootstrap with a secret that the operator has chosen, which replicas that start together may all be given.
func (k Keys) Seed(ctx context.Context, secret string) error {
	if secret = strings.TrimSpace(strings.TrimPrefix(secret, "\uFEFF")); !keyForm.MatchString(secret) {
		return errors.New("a key is e2b_ and 40 random hexadecimal digits in small letters, in ASCII or UTF-8")
	}
	return k.Store.Write(ctx, func(tx store.Tx) error {
		keys, err := tx.APIKeys(ctx, DefaultTenant)
		if err != nil || slices.ContainsFunc(keys, isAdminKey) {
			return err
		}
		key := issue(store.APIKey{Tenant: DefaultTenant, Name: "admin", Role: Admin}).APIKey
		key.Hash = hash(secret)
		return Server.add(ctx, tx, key)
	})
}
