// Package quota keeps one tenant from taking what the others need.
package quota

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// standard is the quota of a tenant that has been given none. The operator's own has no limits.
var standard = store.Quota{RequestsPerSecond: 500, Calls: 1000, Sandboxes: 100, StorageMB: 100 << 10}

// roomPause is when it is worth asking again for what only an ending can free.
const roomPause = 10 * time.Second

func of(ctx context.Context, db store.Reader, tenant string) (store.Quota, error) {
	quota, err := db.Quota(ctx, tenant)
	switch {
	case !errors.Is(err, store.ErrNotFound):
		return quota, err
	case tenant == access.DefaultTenant:
		return store.Quota{}, nil
	}
	return standard, nil
}

func exceeded(format string, args ...any) error {
	refusal := fault.New(fault.QuotaExceeded, format, args...)
	refusal.RetryAfter = roomPause
	return refusal
}

// RequireRoom refuses a tenant one more running sandbox. It is exact in the transaction that starts that.
func RequireRoom(ctx context.Context, db store.Reader, tenant string, memoryMB int64) error {
	quota, err := of(ctx, db, tenant)
	if err != nil || quota.Sandboxes|quota.MemoryMB == 0 {
		return err
	}
	switch used, err := db.Occupancy(ctx, tenant); {
	case err != nil:
		return err
	case quota.Sandboxes > 0 && used.Sandboxes >= quota.Sandboxes:
		return exceeded("the tenant runs %d sandboxes, and its quota is %d; pause or delete one", used.Sandboxes, quota.Sandboxes)
	case quota.MemoryMB > 0 && used.MemoryMB+memoryMB > quota.MemoryMB:
		return exceeded("the tenant's running sandboxes have %d MB of memory, this one takes %d, and its quota is %d", used.MemoryMB, memoryMB, quota.MemoryMB)
	}
	return nil
}

// RequireStorage refuses a tenant that has filled its quota. What is being stored meanwhile can take it past that.
func RequireStorage(ctx context.Context, db store.Reader, tenant string) error {
	quota, err := of(ctx, db, tenant)
	if err != nil || quota.StorageMB == 0 {
		return err
	}
	used, err := db.StoredBytes(ctx, tenant)
	if err == nil && used>>20 >= quota.StorageMB {
		return exceeded("the tenant's snapshots and images take %d MB, and its quota is %d; delete some, or sandboxes that are paused", used>>20, quota.StorageMB)
	}
	return err
}

// Status is a tenant's quota, and what counts against it.
type Status struct {
	Quota store.Quota
	store.Occupancy
	StorageMB int64
}

// Find is for the operator, and the tenant's own administrators.
func (l *Limiter) Find(ctx context.Context, caller access.Caller, tenant string) (status Status, err error) {
	if err = caller.Require("read quotas", access.Admin); err == nil && tenant != caller.Tenant {
		err = caller.RequireOperator("read another tenant's quota")
	}
	if err = cmp.Or(err, ids.CheckName("tenant", tenant)); err != nil {
		return status, err
	}
	quota, quotaErr := of(ctx, l.Store.Reader, tenant)
	occupancy, occupancyErr := l.Store.Occupancy(ctx, tenant)
	stored, storedErr := l.Store.StoredBytes(ctx, tenant)
	return Status{quota, occupancy, stored >> 20}, cmp.Or(quotaErr, occupancyErr, storedErr)
}

// Set replaces a tenant's quota or, with nil, gives it the standard one again. It ends nothing that is running.
func (l *Limiter) Set(ctx context.Context, caller access.Caller, tenant string, quota *store.Quota) error {
	if err := cmp.Or(caller.RequireOperator("set quotas"), ids.CheckName("tenant", tenant)); err != nil {
		return err
	}
	defer l.doubt(tenant)
	return l.Store.Write(ctx, func(tx store.Tx) error {
		err := tx.DeleteQuota(ctx, tenant)
		if quota != nil {
			err = cmp.Or(err, tx.PutQuota(ctx, tenant, *quota))
		}
		now, readErr := of(ctx, tx.Reader, tenant)
		described, encodeErr := json.Marshal(now)
		return cmp.Or(err, readErr, encodeErr, caller.Record(ctx, tx, tenant, ledger.QuotaSet, tenant, "quota", string(described)))
	})
}
