package store

import (
	"context"
)

// Quota bounds a tenant. What is zero is unlimited.
type Quota struct {
	RequestsPerSecond int64 `json:"requests_per_second,omitempty"`
	Calls             int64 `json:"calls,omitempty"`
	Sandboxes         int64 `json:"sandboxes,omitempty"`
	MemoryMB          int64 `json:"memory_mb,omitempty"`
	StorageMB         int64 `json:"storage_mb,omitempty"`
}

func (q *Quota) fields() []any { return []any{document{q}} }

// Quota returns the one that has been set for a tenant.
func (r Reader) Quota(ctx context.Context, tenant string) (Quota, error) {
	return one[Quota](ctx, r, "SELECT document FROM quotas WHERE tenant = $1", tenant)
}

// PutQuota adds or replaces one.
func (tx Tx) PutQuota(ctx context.Context, tenant string, q Quota) error {
	return tx.insert(ctx, "quotas", []any{tenant, document{q}}, "ON CONFLICT (tenant) DO UPDATE SET document = excluded.document")
}

// DeleteQuota may be repeated.
func (tx Tx) DeleteQuota(ctx context.Context, tenant string) error {
	return tx.exec(ctx, "DELETE FROM quotas WHERE tenant = $1", tenant)
}

// Occupancy is what those of a tenant's sandboxes take that have an execution, or are about to.
type Occupancy struct{ Sandboxes, MemoryMB int64 }

func (o *Occupancy) fields() []any { return []any{&o.Sandboxes, &o.MemoryMB} }

// Occupancy returns a tenant's.
func (r Reader) Occupancy(ctx context.Context, tenant string) (Occupancy, error) {
	return one[Occupancy](ctx, r, `SELECT COUNT(*), CAST(COALESCE(SUM(memory_mb), 0) AS BIGINT) FROM sandboxes
		WHERE tenant = $1 AND state IN ('running', 'stopping', 'placing', `+underWay+")", tenant)
}

// StoredBytes adds up a tenant's snapshots, images, layers and uploads.
func (r Reader) StoredBytes(ctx context.Context, tenant string) (int64, error) {
	sum, err := one[number](ctx, r, `SELECT CAST((SELECT COALESCE(SUM(size), 0) FROM snapshots WHERE tenant = $1) + (SELECT COALESCE(SUM(size), 0) FROM blobs
		WHERE id IN (SELECT content FROM cached WHERE tenant = $1 UNION SELECT image FROM templates WHERE tenant = $1)) AS BIGINT)`, tenant)
	return sum.value, err
}
