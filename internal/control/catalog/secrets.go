package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// MaxSecret bounds a credential's value.
const MaxSecret = 16 << 10

// PutSecret encrypts and stores a value. Without metadata it keeps what it has.
func (c Catalog) PutSecret(ctx context.Context, caller access.Caller, name, value string, metadata map[string]string) (store.Secret, error) {
	if err := cmp.Or(caller.Require("write secrets", access.Admin), ids.CheckName("secret", name)); err != nil {
		return store.Secret{}, err
	}
	value, err := headerValue(value)
	if err != nil {
		return store.Secret{}, fault.New(fault.Invalid, "the secret's value %v", err)
	}
	secret := store.Secret{Tenant: caller.Tenant, Name: name, Sealed: c.Master.Seal(place(caller.Tenant, name), []byte(value)), UpdatedAt: store.Now()}
	err = c.Store.Write(ctx, func(tx store.Tx) error {
		old, err := tx.Secret(ctx, caller.Tenant, name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if secret.Version, secret.CreatedAt, secret.Metadata = old.Version+1, cmp.Or(old.CreatedAt, secret.UpdatedAt), metadata; metadata == nil {
			secret.Metadata = old.Metadata
		}
		return cmp.Or(tx.PutSecret(ctx, secret), caller.Record(ctx, tx, caller.Tenant, ledger.SecretStored, name, "version", fmt.Sprint(secret.Version)))
	})
	return secret, err
}

// headerValue drops the line end that a value read from a file comes with.
func headerValue(value string) (string, error) {
	value = strings.TrimRight(value, "\r\n")
	switch {
	case value == "":
		return "", errors.New("is empty")
	case len(value) > MaxSecret:
		return "", fmt.Errorf("is longer than %d KiB", MaxSecret>>10)
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("has a line break or another control character, which no header can carry")
	}
	return value, nil
}

func place(tenant, name string) string { return "secret " + tenant + "/" + name }

// Secrets lists the tenant's.
func (c Catalog) Secrets(ctx context.Context, caller access.Caller) ([]store.Secret, error) {
	if err := caller.Require("list secrets", access.Admin); err != nil {
		return nil, err
	}
	return c.Store.Secrets(ctx, caller.Tenant)
}

// DeleteSecret removes one. Steps that hold it keep it until they end or renew.
func (c Catalog) DeleteSecret(ctx context.Context, caller access.Caller, name string) error {
	return c.delete(ctx, caller, "secret", func(tx store.Tx) error {
		return cmp.Or(tx.DeleteSecret(ctx, caller.Tenant, name), caller.Record(ctx, tx, caller.Tenant, ledger.SecretDeleted, name))
	})
}

// Reveal returns a credential's value, for a host's gateway alone.
func (c Catalog) Reveal(ctx context.Context, tenant string, credential policy.Credential) (string, error) {
	if credential.Env != "" {
		return c.fromEnvironment(credential.Env)
	}
	secret, err := c.Store.Secret(ctx, tenant, credential.Secret)
	if errors.Is(err, store.ErrNotFound) {
		return "", fault.New(fault.SecretMissing, "the policy's secret %q has not been stored", credential.Secret)
	}
	if err != nil {
		return "", err
	}
	value, err := c.Master.Unseal(place(tenant, credential.Secret), secret.Sealed)
	return string(value), err
}

func (c Catalog) fromEnvironment(name string) (string, error) {
	var value string
	set := c.Local != nil && c.Local.LookupEnv != nil
	if set {
		value, set = c.Local.LookupEnv(name)
	}
	if !set {
		return "", fault.New(fault.SecretMissing, "the variable %s is not set", name)
	}
	value, err := headerValue(value)
	if err != nil {
		return "", fault.New(fault.SecretMissing, "the variable %s %v", name, err)
	}
	return value, nil
}
