//go:build linux

package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func tenantWith(t *testing.T, s *testbed.Server, quota client.Quota) (name string, admin *client.Client) {
	name = uniqueName()
	must(s.Admin.SetQuota(ctx, name, quota))(t)
	return name, newKey(t, s, client.KeyRequest{Role: "admin", Tenant: name})
}

// untilRefused fails if the call is never refused with the code.
func untilRefused(t *testing.T, code string, try func() error) {
	t.Helper()
	for range 1000 {
		if problem, is := errors.AsType[*client.Error](try()); is && problem.Code == code && problem.RetryAfterSeconds > 0 {
			return
		}
	}
	t.Fatalf("no call was refused with %s", code)
}

func TestATenantsFloodStarvesNeitherOthersNorItsOwnRevocation(t *testing.T) {
	t.Parallel()
	s := server(t)
	tenant, admin := tenantWith(t, s, client.Quota{RequestsPerSecond: 1})
	_, neighbour := tenantWith(t, s, client.Quota{RequestsPerSecond: 1})
	secret, approver := newSecret(t, s, client.KeyRequest{Role: "agent", Tenant: tenant}), newKey(t, s, client.KeyRequest{Role: "approver", Tenant: tenant})
	agent := s.Admin.WithKey(secret)
	run := must(agent.CreateRun(ctx, client.RunRequest{}))(t)
	flood := func() { untilRefused(t, "rate_limited", func() error { return errorOf(agent.Me(ctx)) }) }

	flood()
	must(neighbour.Me(ctx))(t)
	must(approver.Run(ctx, run.ID))(t)
	must(agent.RevokeRun(ctx, run.ID))(t)
	refused(t, errorOf(admin.SetQuota(ctx, tenant, client.Quota{})), "not_permitted")
	refused(t, errorOf(neighbour.Quota(ctx, tenant)), "not_permitted")

	for path, header := range map[string]string{"/v1/me": "Authorization", "/v2/sandboxes": "X-Api-Key"} {
		eventually(t, path+" said when to try again", func() bool {
			flood()
			request := must(http.NewRequest(http.MethodGet, s.URL+path, nil))(t)
			request.Header.Set(header, strings.TrimPrefix(map[string]string{"Authorization": "Bearer "}[header]+secret, " "))
			response := must(http.DefaultClient.Do(request))(t)
			response.Body.Close()
			return response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "1"
		})
	}
	ok(t, s.Admin.DeleteQuota(ctx, tenant))
	equal(t, must(s.Admin.Quota(ctx, tenant))(t).Quota.RequestsPerSecond, 500)
	equal(t, must(s.Admin.Quota(ctx, "default"))(t).Quota, client.Quota{})
}

func TestATenantHoldsOnlySoManyCallsOpen(t *testing.T) {
	t.Parallel()
	_, admin := tenantWith(t, server(t), client.Quota{Calls: 2})
	run := must(admin.CreateRun(ctx, client.RunRequest{}))(t)
	var hangUp func() error
	for range 2 {
		eventually(t, "a stream opened", func() bool {
			stream, err := admin.FollowLedger(ctx, run.ID, 0)
			if err == nil {
				hangUp = stream.Close
				t.Cleanup(func() { stream.Close() })
			}
			return err == nil
		})
	}
	refused(t, errorOf(admin.Me(ctx)), "rate_limited")
	ok(t, hangUp())
	eventually(t, "the place was free again", func() bool { return errorOf(admin.Me(ctx)) == nil })
}

func TestATenantsSandboxesMemoryAndStorageAreBounded(t *testing.T) {
	t.Parallel()
	s := server(t)
	tenant, admin := tenantWith(t, s, client.Quota{Sandboxes: 1})
	request := client.SandboxRequest{Limits: client.Limits{MemoryMB: 256}}
	var racing sync.WaitGroup
	var made atomic.Int32
	var b *box
	for range 4 {
		racing.Go(func() {
			if sandbox, err := admin.CreateSandbox(ctx, request); err == nil && made.Add(1) == 1 {
				b = &box{admin, sandbox, t, s}
			} else if client.ErrorCode(err) != "quota_exceeded" {
				t.Errorf("one more than the quota got %v", err)
			}
		})
	}
	racing.Wait()
	t.Cleanup(func() { ok(t, admin.DeleteSandbox(ctx, b.ID)) })
	refused(t, errorOf(b.Fork(ctx, b.ID, client.Placement{})), "quota_exceeded")

	b.run("", "head -c 3000000 /dev/urandom >/work/data")
	b.pause()
	other := newBoxAs(t, s, admin, request)
	refused(t, errorOf(b.Resume(ctx, b.ID, client.Resumption{})), "quota_exceeded")
	must(s.Admin.SetQuota(ctx, tenant, client.Quota{MemoryMB: 500, StorageMB: 1}))(t)
	refused(t, errorOf(b.Resume(ctx, b.ID, client.Resumption{})), "quota_exceeded")
	refused(t, errorOf(other.Pause(ctx, other.ID)), "quota_exceeded")
	refused(t, errorOf(other.CreateSnapshot(ctx, other.ID)), "quota_exceeded")
	refused(t, errorOf(admin.UploadBuildFiles(ctx, strings.NewReader(""))), "quota_exceeded")
	used := must(admin.Quota(ctx, tenant))(t).Used
	equal(t, used.Sandboxes == 1 && used.MemoryMB == 256 && used.StorageMB >= 2, true)
}
