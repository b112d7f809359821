//go:build linux

package e2e_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// acts returns a tenant's administrative ledger, once that has verified.
func acts(t *testing.T, s *testbed.Server, c *client.Client, tenant string) (export []byte, entries []ledger.Entry) {
	t.Helper()
	body := must(c.AdminLedger(ctx, tenant))(t)
	defer body.Close()
	export = must(io.ReadAll(body))(t)
	must(ledger.Verify(bytes.NewReader(export), publishedKeys(t, s)))(t)
	for line := range bytes.Lines(export) {
		var entry ledger.Entry
		ok(t, json.Unmarshal(line, &entry))
		entries = append(entries, entry)
	}
	return export, entries
}

func TestASessionIsItsKeyUntilEitherEnds(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--no-worker", "--session", "3s")
	key := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "lead", Role: "admin"}))(t)
	start := func() *client.Client { return s.Admin.WithKey(must(s.Admin.WithKey(key.Key).StartSession(ctx))(t).Key) }

	session := start()
	equal(t, must(session.Me(ctx))(t).ID, key.ID)
	refused(t, errorOf(session.StartSession(ctx)), "not_permitted")
	run := must(session.CreateRun(ctx, client.RunRequest{}))(t)
	refused(t, errorOf(s.Admin.WithKey(run.Key).StartSession(ctx)), "not_permitted")
	// Nothing but the session's end would end this stream.
	must(io.ReadAll(must(session.FollowLedger(ctx, run.ID, 0))(t)))(t)
	refused(t, errorOf(session.Me(ctx)), "unauthenticated")

	session = start()
	ok(t, session.EndSession(ctx))
	refused(t, errorOf(session.Me(ctx)), "unauthenticated")
	refused(t, s.Admin.EndSession(ctx), "conflict")

	session = start()
	ok(t, s.Admin.DeleteKey(ctx, key.ID))
	refused(t, errorOf(session.Me(ctx)), "unauthenticated")
}

func TestARotatedKeyKeepsItsRunsAndLosesItsOldSecrets(t *testing.T) {
	t.Parallel()
	s := server(t)
	key := must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: uniqueName(), Role: "agent"}))(t)
	first := s.Admin.WithKey(key.Key)
	run, session := must(first.CreateRun(ctx, client.RunRequest{}))(t), s.Admin.WithKey(must(first.StartSession(ctx))(t).Key)
	refused(t, errorOf(first.RotateKey(ctx, key.ID, client.KeyRotation{})), "not_permitted")
	stranger := newKey(t, s, client.KeyRequest{Role: "admin", Tenant: uniqueName()})
	refused(t, errorOf(stranger.RotateKey(ctx, key.ID, client.KeyRotation{})), "not_found")

	second := s.Admin.WithKey(must(s.Admin.RotateKey(ctx, key.ID, client.KeyRotation{OverlapSeconds: 600}))(t).Key)
	must(first.Run(ctx, run.ID))(t)
	must(second.Run(ctx, run.ID))(t)
	refused(t, errorOf(session.Me(ctx)), "unauthenticated")
	refused(t, errorOf(first.StartSession(ctx)), "not_permitted")

	must(s.Admin.WithKey(run.Key).Me(ctx))(t)
	_, made := e2bUser{t, key.Key}.create(`{"templateID": "base"}`)
	byToken := func() string {
		return getWith(t, "/envs", http.Header{"E2b-Sandbox-Id": {made.SandboxID}, "X-Access-Token": {made.EnvdAccessToken}})
	}
	equal(t, strings.Contains(byToken(), "access token"), false)

	third := s.Admin.WithKey(must(s.Admin.RotateKey(ctx, key.ID, client.KeyRotation{}))(t).Key)
	refused(t, errorOf(first.Me(ctx)), "unauthenticated")
	refused(t, errorOf(second.Me(ctx)), "unauthenticated")
	refused(t, errorOf(s.Admin.WithKey(run.Key).Me(ctx)), "unauthenticated")
	contains(t, byToken(), "access token")
	must(third.Run(ctx, run.ID))(t)
}

func TestAdministrativeActsHaveALedgerOfTheirOwn(t *testing.T) {
	t.Parallel()
	s, tenant, secret := server(t), uniqueName(), "value-"+uniqueName()
	lead := s.Admin.WithKey(must(s.Admin.CreateKey(ctx, client.KeyRequest{Name: "lead", Role: "admin", Tenant: tenant}))(t).Key)
	policy := must(lead.PutPolicy(ctx, "p", []byte(anyFiles)))(t)
	refused(t, errorOf(lead.PutPolicy(ctx, "broken", []byte("scope: 1"))), "invalid_request")
	refused(t, lead.DeleteSecret(ctx, "missing"), "not_found")
	must(lead.PutSecret(ctx, "s", secret))(t)
	key := must(lead.CreateKey(ctx, client.KeyRequest{Name: "bot", Role: "agent"}))(t)
	refused(t, errorOf(lead.WithKey(key.Key).AdminLedger(ctx, "")), "not_permitted")
	rotated := must(lead.RotateKey(ctx, key.ID, client.KeyRotation{}))(t)
	ok(t, lead.RevokeKey(ctx, key.ID))
	ok(t, lead.DeleteSecret(ctx, "s"))
	ok(t, lead.DeletePolicy(ctx, "p"))
	must(s.Admin.SetQuota(ctx, tenant, client.Quota{Sandboxes: 3}))(t)

	export, entries := acts(t, s, lead, "")
	var told []string
	for _, e := range entries {
		told = append(told, strings.TrimSpace(e.By+" "+string(e.Kind)+" "+e.Name))
	}
	equal(t, strings.Join(told, ", "), "admin.started, admin key.created lead, lead policy.stored p, lead secret.stored s, lead key.created bot, "+
		"lead key.rotated bot, lead key.revoked bot, lead secret.deleted s, lead policy.deleted p, admin quota.set "+tenant+", head")
	equal(t, entries[1].Metadata["by_tenant"], "default")
	equal(t, entries[2].PolicyHash, policy.Hash)
	for _, hidden := range []string{secret, key.Key, rotated.Key} {
		equal(t, bytes.Contains(export, []byte(hidden)), false)
	}
	refused(t, errorOf(lead.AdminLedger(ctx, "default")), "not_permitted")
	_, seenByOperator := acts(t, s, s.Admin, tenant)
	equal(t, len(seenByOperator), len(entries))
	refused(t, errorOf(lead.Ledger(ctx, ledger.AdminOf("default"))), "not_found")
}

func TestOnlyTheServersOwnPagesMayCallIt(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--no-worker", "--public-url", "https://writ.example.com")
	for name, c := range map[string]struct {
		method, path, host, origin string
		refused                    bool
	}{
		"a program, by any name":         {"POST", "/v1/runs", "proxy.internal", "", false},
		"its own page":                   {"POST", "/v1/runs", "", s.URL, false},
		"its own page, behind a proxy":   {"POST", "/v1/runs", "", "https://writ.example.com", false},
		"another site":                   {"POST", "/v1/runs", "", "https://other.example", true},
		"a sandbox's page":               {"POST", "/v1/runs", "writ.example.com", "https://80-sbx1.writ.example.com", true},
		"a rebound name":                 {"POST", "/v1/runs", "rebound.example", "http://rebound.example", true},
		"the console, by a rebound name": {"GET", "/console/", "rebound.example", "", true},
		"the console, by its name":       {"GET", "/console/", "writ.example.com", "", false},
	} {
		request := must(http.NewRequest(c.method, s.URL+c.path, nil))(t)
		request.Header.Set("Authorization", "Bearer "+s.AdminKey)
		if request.Host = c.host; c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response := must(http.DefaultClient.Do(request))(t)
		if response.Body.Close(); (response.StatusCode == http.StatusForbidden) != c.refused {
			t.Errorf("%s got %s", name, response.Status)
		}
	}
}
