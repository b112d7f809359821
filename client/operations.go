package client

import (
	"context"
	"io"
	"net/http"
)

// Quota bounds a tenant. What is left out is unlimited.
type Quota struct {
	RequestsPerSecond int64 `json:"requests_per_second,omitempty" doc:"At each replica, for each role"`
	Calls             int64 `json:"calls,omitempty" doc:"Calls and streams that are open at once, likewise"`
	Sandboxes         int64 `json:"sandboxes,omitempty" doc:"That are not paused"`
	MemoryMB          int64 `json:"memory_mb,omitempty" doc:"The limits of those together"`
	StorageMB         int64 `json:"storage_mb,omitempty" doc:"Snapshots, images and uploads"`
}

// QuotaUse is what counts against a quota.
type QuotaUse struct {
	Sandboxes int64 `json:"sandboxes"`
	MemoryMB  int64 `json:"memory_mb"`
	StorageMB int64 `json:"storage_mb"`
}

// TenantQuota is a tenant's quota, and its use.
type TenantQuota struct {
	Tenant string   `json:"tenant"`
	Quota  Quota    `json:"quota"`
	Used   QuotaUse `json:"used"`
}

// Quota returns a tenant's.
func (c *Client) Quota(ctx context.Context, tenant string) (TenantQuota, error) {
	return call[TenantQuota](ctx, c, at(http.MethodGet, "/v1/tenants/%s/quota", tenant))
}

// SetQuota replaces a tenant's. It ends nothing that is running.
func (c *Client) SetQuota(ctx context.Context, tenant string, quota Quota) (TenantQuota, error) {
	return call[TenantQuota](ctx, c, at(http.MethodPut, "/v1/tenants/%s/quota", tenant).with(quota))
}

// DeleteQuota gives a tenant the standard quota again.
func (c *Client) DeleteQuota(ctx context.Context, tenant string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/tenants/%s/quota", tenant))
}

// AdminLedger exports a tenant's administrative acts, as Ledger does a run's. An empty tenant means the key's own.
func (c *Client) AdminLedger(ctx context.Context, tenant string) (io.ReadCloser, error) {
	return c.open(ctx, at(http.MethodGet, "/v1/admin/ledger").where(query("tenant", tenant)))
}

// Backup streams a tar archive of all that the installation has stored, but its master key. It is whole only if reading it ends without an error.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, at(http.MethodPost, "/v1/backups"))
}

// Rotation asks for one of the installation's own keys to be replaced.
type Rotation struct {
	Purpose  string `json:"purpose,omitempty" enum:"grant,ledger,token,gateway-root,cluster-root,api-root" doc:"By default grant"`
	Withdraw bool   `json:"withdraw,omitempty" doc:"Stop accepting all earlier keys of that purpose, as is due if one has leaked"`
}

// RotateSigningKey replaces one of the installation's own keys.
func (c *Client) RotateSigningKey(ctx context.Context, r Rotation) (SigningKey, error) {
	return call[SigningKey](ctx, c, at(http.MethodPost, "/v1/signing-keys/rotate").with(r))
}

// KeyRotation asks for an API key's secret to be replaced.
type KeyRotation struct {
	OverlapSeconds int `json:"overlap_seconds,omitempty" doc:"How long the old secret goes on working"`
}

// RotateKey returns an API key with a new secret. It keeps its name, its role and its runs.
func (c *Client) RotateKey(ctx context.Context, id string, r KeyRotation) (Key, error) {
	return call[Key](ctx, c, at(http.MethodPost, "/v1/keys/%s/rotate", id).with(r))
}
