//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
)

func TestServiceVerifiesAMintedToken(t *testing.T) {
	keysURL := server(t).URL + "/.well-known/jwks.json"
	verifier := client.NewVerifier(keysURL, "billing")
	service := newUpstream(t, verifier.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		claims, _ := client.ClaimsFrom(r.Context())
		fmt.Fprint(w, claims.Run, " ", claims.Sandbox, " ", claims.Step)
	})).ServeHTTP)
	b := newBox(t, `scope: [{type: http, host: api.test, methods: ["*"], paths: ["/**"]}]
forbid: [{type: http, host: api.test, paths: ["/invoices/secret"]}]
upstreams: {api.test: {origin: "`+service.URL+`", credential: {token: {audience: billing}, header: Authorization, prefix: "Bearer "}}}
`)
	step := must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "test", Capabilities: []client.Capability{client.HTTP("GET", "api.test", "/invoices/*")}}))(t)
	equal(t, b.run(step.ID, "curl -s https://api.test/invoices/1"), b.Sandbox.Run+" "+b.ID+" "+step.ID)
	_, captured, _ := strings.Cut(service.received(), "Bearer ")

	replay := func(v *client.Verifier, method, host, path string) error {
		r := httptest.NewRequest(method, path, nil)
		r.Host = host
		r.Header.Set("Authorization", "Bearer "+captured)
		return errorOf(v.Verify(r))
	}
	ok(t, replay(verifier, "GET", "api.test", "/invoices/2"))
	refused(t, replay(verifier, "GET", "api.test", "/refunds"), client.CodeTokenNotGranted)
	refused(t, replay(verifier, "GET", "api.test", "/invoices/secret"), client.CodeTokenNotGranted)
	refused(t, replay(verifier, "DELETE", "api.test", "/invoices/1"), client.CodeTokenNotGranted)
	refused(t, replay(verifier, "GET", "other.test", "/invoices/1"), client.CodeTokenNotGranted)
	refused(t, replay(client.NewVerifier(keysURL, "payroll"), "GET", "api.test", "/invoices/1"), client.CodeTokenInvalid)
	late := client.NewVerifier(keysURL, "billing", client.VerifyWithClock(func() time.Time { return step.ExpiresAt }))
	refused(t, replay(late, "GET", "api.test", "/invoices/1"), client.CodeTokenInvalid)

	if strings.Contains(string(b.export()), captured) || strings.Contains(b.run(step.ID, "env"), captured) {
		t.Fatal("the token is in the ledger or the guest")
	}

	must(b.RenewStep(ctx, step.ID, client.Renewal{}))(t)
	contains(t, b.run(step.ID, "curl -s https://api.test/invoices/1"), step.ID)
	equal(t, strings.Count(service.received(), captured), 1)
}
