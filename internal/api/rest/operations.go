package rest

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/document"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/telemetry"
)

func (d door) operationRoutes() {
	d.quotaRoutes()
	d.rotationRoutes()
	type ofTenant struct {
		Tenant string `query:"tenant" doc:"The caller's by default"`
	}
	serveStream(d, operation{route: "GET /v1/admin/ledger", id: "export-admin-ledger", summary: "Export a tenant's administrative acts, ending in their signed head"},
		map[string]any{}, func(x exchange, in *ofTenant, out *stream) error {
			return d.Runs.ExportActs(x, x.caller, in.Tenant, out)
		})
	serveStream(d, operation{route: "POST /v1/backups", id: "take-backup", summary: "Stream a backup, as a tar archive"}, bytesBody{},
		func(x exchange, _ *none, out *stream) error { return d.Backups.Take(x, x.caller, out) })

	metrics := serveStream(d, operation{route: "GET /metrics", id: "scrape", summary: "Read the metrics, as Prometheus does"}, bytesBody{},
		func(x exchange, _ *none, out *stream) error {
			out.mediaType = telemetry.MediaType
			return d.Telemetry.Scrape(x.caller, out)
		})
	metrics.Responses["200"].Content = map[string]*huma.MediaType{"text/plain": {Schema: &huma.Schema{Type: huma.TypeString}}}
}

func (d door) quotaRoutes() {
	const path = "/v1/tenants/{name}/quota"
	get := func(x exchange, in *byName) (client.TenantQuota, error) {
		status, err := d.Quotas.Find(x, x.caller, in.Name)
		used := client.QuotaUse{Sandboxes: status.Sandboxes, MemoryMB: status.MemoryMB, StorageMB: status.StorageMB}
		return client.TenantQuota{Tenant: in.Name, Quota: client.Quota(status.Quota), Used: used}, err
	}
	serve(d, operation{route: "GET " + path, id: "get-quota", summary: "Read a tenant's quota, and its use"}, get)
	serve(d, operation{route: "PUT " + path, id: "set-quota", summary: "Replace a tenant's quota", body: client.Quota{}},
		func(x exchange, in *byName) (client.TenantQuota, error) {
			quota, err := decode(x, maxBody, decodeQuota)
			if err == nil {
				err = d.Quotas.Set(x, x.caller, in.Name, &quota)
			}
			if err != nil {
				return client.TenantQuota{}, err
			}
			return get(x, in)
		})
	serveEmpty(d, operation{route: "DELETE " + path, id: "delete-quota", summary: "Give a tenant the standard quota again"},
		func(x exchange, in *byName) error { return d.Quotas.Set(x, x.caller, in.Name, nil) })
}

func decodeQuota(n *document.Node) store.Quota {
	n.Required().OnlyFields([]string{"requests_per_second", "calls", "sandboxes", "memory_mb", "storage_mb"})
	count := func(field string) int64 { return int64(n.Get(field).Count()) }
	return store.Quota{RequestsPerSecond: count("requests_per_second"), Calls: count("calls"), Sandboxes: count("sandboxes"), MemoryMB: count("memory_mb"), StorageMB: count("storage_mb")}
}

func (d door) rotationRoutes() {
	serve(d, operation{route: "POST /v1/signing-keys/rotate", id: "rotate-grant-key", summary: "Replace one of the installation's own keys", body: client.Rotation{}},
		func(x exchange, _ *none) (key client.SigningKey, err error) {
			rotation, err := decode(x, maxBody, func(n *document.Node) client.Rotation {
				n.OnlyFields([]string{"purpose", "withdraw"})
				return client.Rotation{Purpose: cmp.Or(n.Get("purpose").Name(), keyring.ForGrants), Withdraw: n.Get("withdraw").Bool()}
			})
			if err == nil {
				key.ID, err = d.RotateKey(x, x.caller, rotation.Purpose, rotation.Withdraw)
			}
			if rotation.Purpose == keyring.ForAPI {
				key.Certificates = string(d.Keyring.Keys().APIRoots)
			}
			return key, err
		})
	serve(d, operation{route: "POST /v1/keys/{id}/rotate", id: "rotate-key", summary: "Give an API key a new secret", status: http.StatusOK, body: client.KeyRotation{}},
		func(x exchange, in *byID) (client.Key, error) {
			seconds, err := decode(x, maxBody, func(n *document.Node) int {
				n.OnlyFields([]string{"overlap_seconds"})
				return int(n.Get("overlap_seconds").Number(math.MaxInt32))
			})
			if err != nil {
				return client.Key{}, err
			}
			return issuedAnswer(d.Keys.Rotate(x, x.caller, in.ID, time.Duration(seconds)*time.Second))
		})
}
