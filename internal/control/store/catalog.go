package store

import (
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Policy is the latest version of a named policy.
type Policy struct {
	Tenant, Name string
	Version      int64
	Hash         string
	Document     policy.Policy
	// Certificates are the contents of its upstreams' ca_file, by host.
	Certificates map[string][]byte
}

func (p *Policy) fields() []any {
	return []any{&p.Tenant, &p.Name, &p.Version, &p.Hash, document{&p.Document}, document{&p.Certificates}}
}

// Policy returns one.
func (r Reader) Policy(ctx context.Context, tenant, name string) (Policy, error) {
	return one[Policy](ctx, r, "SELECT * FROM policies WHERE tenant = $1 AND name = $2", tenant, name)
}

// Policies lists a tenant's, without their documents.
func (r Reader) Policies(ctx context.Context, tenant string) ([]Policy, error) {
	return all[Policy](ctx, r, "SELECT tenant, name, version, hash, '{}', '{}' FROM policies WHERE tenant = $1 ORDER BY name", tenant)
}

// PutPolicy adds or replaces one.
func (tx Tx) PutPolicy(ctx context.Context, p Policy) error {
	return tx.insert(ctx, "policies", p.fields(), `ON CONFLICT (tenant, name) DO UPDATE
		SET version = excluded.version, hash = excluded.hash, document = excluded.document, certificates = excluded.certificates`)
}

// DeletePolicy removes one.
func (tx Tx) DeletePolicy(ctx context.Context, tenant, name string) error {
	return tx.change(ctx, "DELETE FROM policies WHERE tenant = $1 AND name = $2", tenant, name)
}

// Secret is a credential's value, sealed.
type Secret struct {
	Tenant, Name         string
	Sealed               []byte
	UpdatedAt, CreatedAt time.Time
	Version              int64
	Metadata             map[string]string
}

func (s *Secret) fields() []any {
	return []any{&s.Tenant, &s.Name, &s.Sealed, instant{&s.UpdatedAt}, instant{&s.CreatedAt}, &s.Version, document{&s.Metadata}}
}

// Secret returns one.
func (r Reader) Secret(ctx context.Context, tenant, name string) (Secret, error) {
	return one[Secret](ctx, r, "SELECT * FROM secrets WHERE tenant = $1 AND name = $2", tenant, name)
}

// Secrets lists a tenant's.
func (r Reader) Secrets(ctx context.Context, tenant string) ([]Secret, error) {
	return all[Secret](ctx, r, "SELECT * FROM secrets WHERE tenant = $1 ORDER BY name", tenant)
}

// PutSecret adds or replaces one.
func (tx Tx) PutSecret(ctx context.Context, s Secret) error {
	return tx.insert(ctx, "secrets", s.fields(), `ON CONFLICT (tenant, name) DO UPDATE SET
		sealed = excluded.sealed, updated_at = excluded.updated_at, version = excluded.version, metadata = excluded.metadata`)
}

// DeleteSecret removes one.
func (tx Tx) DeleteSecret(ctx context.Context, tenant, name string) error {
	return tx.change(ctx, "DELETE FROM secrets WHERE tenant = $1 AND name = $2", tenant, name)
}
