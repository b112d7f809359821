//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func TestE2BNetworkSettingsOnlyNarrow(t *testing.T) {
	s := server(t)
	api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "team", r.Header.Get("X-Team"), r.Header.Get("Authorization"))
		if r.URL.Path == "/stream" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	secret := uniqueName()
	call(t, s, s.AdminKey, "PUT", "/v1/secrets/"+secret, `{"value": "s3cret"}`)
	const held = `[{type: http, host: "*.test", methods: [GET], paths: ["/**"]}]`
	policy := putPolicy(t, s, fmt.Sprintf(`scope: %[1]s
standing: %[1]s
upstreams: {api.test: {origin: %[2]q, credential: {secret: %[3]s}}, other.test: {origin: %[2]q}}
`, held, api.URL, secret))
	var agent struct{ Key string }
	_, body := call(t, s, s.AdminKey, "POST", "/v1/keys", fmt.Sprintf(`{"name": %q, "role": "agent", "policies": [%q]}`, uniqueName(), policy))
	ok(t, json.Unmarshal([]byte(body), &agent))
	door := func(method, path, body string, want int) []byte {
		t.Helper()
		request := must(http.NewRequest(method, s.URL+path, strings.NewReader(body)))(t)
		request.Header.Set("X-API-Key", agent.Key)
		request.Header.Set("Content-Type", "application/json")
		response := must(http.DefaultClient.Do(request))(t)
		defer response.Body.Close()
		answer := must(io.ReadAll(response.Body))(t)
		if response.StatusCode != want {
			t.Fatalf("%s %s: %s: %s", method, path, response.Status, answer)
		}
		return answer
	}
	boxOf := func(id string) *box {
		t.Cleanup(func() { _ = s.Admin.DeleteSandbox(ctx, id) })
		return &box{s.Admin, must(s.Admin.Sandbox(ctx, id))(t), t, s}
	}
	rules := func(host string) string {
		return fmt.Sprintf(`"rules": {%q: [{"transform": {"headers": {"X-Team": "blue", "Authorization": "${e2b.secrets.%s}"}}}]}`, host, secret)
	}
	var created struct{ SandboxID string }
	ok(t, json.Unmarshal(door("POST", "/sandboxes", `{"templateID": "base", "timeout": 300,
		"network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["api.test", "ungranted.invalid"], `+rules("api.test")+`}}`, http.StatusCreated), &created))
	b, settings := boxOf(created.SandboxID), "/sandboxes/"+created.SandboxID+"/network"
	isNarrowed := func(b *box, step string) {
		t.Helper()
		equal(t, b.run(step, "curl -s https://api.test/"), "team blue s3cret")
		b.fails(step, "curl -sS https://other.test/", "curl: (")
	}
	isNarrowed(b, "")
	equal(t, b.run("", status("https://ungranted.invalid/")), "403")
	equal(t, b.entries(ledger.Denial)[0].Code, "egress_denied")
	step := b.open(client.HTTP("GET", "*.test", "/**"))
	isNarrowed(b, step)

	must(b.Pause(ctx, b.ID))(t)
	must(b.Resume(ctx, b.ID, client.Resumption{}))(t)
	isNarrowed(b, "")
	isNarrowed(boxOf(must(b.Fork(ctx, b.ID, client.Placement{}))(t).ID), "")

	door("PUT", settings, "{"+rules("other.test")+"}", http.StatusForbidden)
	stream := b.talk(step, "curl -sN https://api.test/stream || echo cut")
	stream.until("team")
	door("PUT", settings, `{"allow_internet_access": false}`, http.StatusNoContent)
	equal(t, stream.line(), "cut")
	equal(t, b.entries(ledger.EgressChanged)[0].Egress.DeniesAll(), true)

	door("PUT", settings, "{}", http.StatusNoContent)
	equal(t, b.run("", "curl -s https://other.test/"), "team")
}
