//go:build linux

package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func newSecret(t *testing.T, s *testbed.Server, request client.KeyRequest) string {
	t.Helper()
	request.Name = cmp.Or(request.Name, uniqueName())
	return must(s.Admin.CreateKey(ctx, request))(t).Key
}

func newKey(t *testing.T, s *testbed.Server, request client.KeyRequest) *client.Client {
	t.Helper()
	return s.Admin.WithKey(newSecret(t, s, request))
}

func TestAnothersIDsLookLikeUnknownOnes(t *testing.T) {
	b := defaultBox(t)
	s, step := b.server, b.open()
	ids := strings.NewReplacer("SANDBOX", b.ID, "RUN", b.Sandbox.Run, "STEP", step)
	unknown := strings.NewReplacer("SANDBOX", "sbxunknown", "RUN", "rununknown", "STEP", "stpunknown")
	strangers := []string{
		newSecret(t, s, client.KeyRequest{Tenant: uniqueName(), Role: "admin"}),
		newSecret(t, s, client.KeyRequest{Tenant: uniqueName(), Role: "approver"}),
		newSecret(t, s, client.KeyRequest{Role: "agent"}),
		must(s.Admin.CreateRun(ctx, client.RunRequest{}))(t).Key,
	}
	for _, route := range []string{
		"GET /v1/runs/RUN", "GET /v1/runs/RUN/ledger", "GET /v1/sandboxes?run=RUN", `POST /v1/sandboxes {"run":"RUN"}`,
		"GET /v1/sandboxes/SANDBOX", "DELETE /v1/sandboxes/SANDBOX", "GET /v1/sandboxes/SANDBOX/steps", "GET /v1/sandboxes/SANDBOX/commands",
		`POST /v1/sandboxes/SANDBOX/steps {"step":"s","capabilities":[]}`, `POST /v1/sandboxes/SANDBOX/exec {"argv":["true"]}`,
		"GET /v1/sandboxes/SANDBOX/files?path=/etc/passwd", "PUT /v1/sandboxes/SANDBOX/files?path=/tmp/x x",
		"GET /v1/sandboxes/SANDBOX/files/watch?path=/", "GET /v1/sandboxes/SANDBOX/commands/c/output",
		"GET /v1/steps/STEP", "POST /v1/steps/STEP/close", "POST /v1/steps/STEP/renew",
		"POST /v1/steps/STEP/revoke", "POST /v1/steps/STEP/approve", "POST /v1/steps/STEP/deny", "POST /v1/runs/RUN/revoke", "GET /v1/runs/RUN/ledger/follow",
	} {
		for _, key := range strangers {
			answer := func(names *strings.Replacer) string {
				parts := append(strings.SplitN(names.Replace(route), " ", 3), "")
				code, body := call(t, s, key, parts[0], parts[1], parts[2])
				return fmt.Sprint(code, body)
			}
			contains(t, answer(ids), "404")
			equal(t, answer(ids), answer(unknown))
		}
	}
	for _, key := range strangers {
		_, listed := call(t, s, key, "GET", "/v1/sandboxes", "")
		_, runs := call(t, s, key, "GET", "/v1/runs", "")
		equal(t, strings.Contains(listed+runs, b.Sandbox.Run), false)
	}
	equal(t, must(b.Step(ctx, step))(t).State, "open")
	other := defaultBox(t)
	refused(t, errorOf(other.Exec(ctx, other.ID, shell(step, "true"))), "not_found")
}

func TestRoles(t *testing.T) {
	s := server(t)
	policy := putPolicy(t, s, anyFiles)
	agent, approver := newKey(t, s, client.KeyRequest{Role: "agent", Policies: []string{policy}}), newKey(t, s, client.KeyRequest{Role: "approver"})
	run := must(agent.CreateRun(ctx, client.RunRequest{}))(t)
	equal(t, run.Policy, policy)
	runKey := agent.WithKey(run.Key)
	b := newBoxAs(t, s, runKey, client.SandboxRequest{Run: run.ID})
	step := b.open(client.Root())
	equal(t, b.run(step, "id -u"), "0")
	must(approver.Run(ctx, run.ID))(t)
	must(approver.Ledger(ctx, run.ID))(t).Close()

	notPermitted := []error{
		errorOf(agent.CreateRun(ctx, client.RunRequest{Policy: "open"})),
		errorOf(runKey.CreateRun(ctx, client.RunRequest{})), errorOf(runKey.CreateSandbox(ctx, client.SandboxRequest{Policy: policy})),
		errorOf(approver.CreateRun(ctx, client.RunRequest{})), errorOf(approver.Exec(ctx, b.ID, shell("", "true"))),
		errorOf(get(approver.Files(b.ID, ""), "/etc/passwd")), errorOf(approver.RenewStep(ctx, step, client.Renewal{})), approver.DeleteSandbox(ctx, b.ID),
	}
	for _, c := range []*client.Client{agent, approver, runKey} {
		notPermitted = append(notPermitted,
			errorOf(c.PutPolicy(ctx, policy, []byte(anyFiles))), c.DeletePolicy(ctx, policy), errorOf(c.PutSecret(ctx, "s", "v")), errorOf(c.Secrets(ctx)),
			errorOf(c.CreateKey(ctx, client.KeyRequest{Name: "k", Role: "admin"})), errorOf(c.Keys(ctx)), errorOf(c.Workers(ctx)), errorOf(c.RotateGrantKey(ctx)))
	}
	for _, err := range notPermitted {
		refused(t, err, "not_permitted")
	}
}

func TestOnlyTheOperatorReachesBeyondItsTenant(t *testing.T) {
	s := server(t)
	tenant := newKey(t, s, client.KeyRequest{Tenant: uniqueName(), Role: "admin"})
	must(s.Admin.PutSecret(ctx, "operators", "value"))(t)
	for _, err := range []error{
		errorOf(tenant.CreateKey(ctx, client.KeyRequest{Name: "k", Tenant: "default", Role: "admin"})),
		errorOf(tenant.PutPolicy(ctx, "p", []byte(`upstreams: {a.test: {origin: "http://127.0.0.1:1"}}`))),
		errorOf(tenant.PutPolicy(ctx, "p", []byte(`upstreams: {a.test: {ca_file: /etc/hostname}}`))),
		errorOf(tenant.Workers(ctx)), errorOf(tenant.RotateGrantKey(ctx)),
	} {
		refused(t, err, "not_permitted")
	}
	equal(t, len(must(tenant.Secrets(ctx))(t).Items), 0)
	equal(t, len(must(tenant.Keys(ctx))(t).Items), 1)
	refused(t, tenant.DeleteKey(ctx, must(s.Admin.Keys(ctx))(t).Items[0].ID), "not_found")
	refused(t, errorOf(s.Admin.PutPolicy(ctx, "p", []byte(`upstreams: {a.test: {credential: {env: HOME}}}`))), "invalid_request")
}

func TestADeletedKeyAndItsRunsKeysStopWorking(t *testing.T) {
	s := server(t)
	key := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "leaving", Role: "agent"}))(t)
	run := must(s.Admin.WithKey(key.Key).CreateRun(ctx, client.RunRequest{}))(t)
	ok(t, s.Admin.DeleteKey(ctx, key.ID))
	for _, secret := range []string{key.Key, run.Key, "", "nonsense"} {
		code, body := call(t, s, secret, "GET", "/v1/runs", "")
		equal(t, code, http.StatusUnauthorized)
		contains(t, body, `"code":"unauthenticated"`)
	}
}
