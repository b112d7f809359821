//go:build linux

package e2e_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMetricsCountWhatTheLedgerRecordsAndShowATenantItsOwn(t *testing.T) {
	t.Parallel()
	s, service := ownServer(t), newUpstream(t, nil)
	b := newBoxOn(t, s, client.SandboxRequest{Policy: putPolicy(t, s, service.policy())})
	step := b.open(getAPI)
	b.run(step, "curl -s https://api.test/; curl -s https://api.test/; curl -s https://other.test/")
	refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "s", Capabilities: []client.Capability{client.TCP("db.test", 1)}})), "escalation_required")
	must(b.Files(b.ID, "").Stat(ctx, "/usr"))(t)
	b.move("")
	must(b.Files(b.ID, "").Stat(ctx, "/usr"))(t)
	scrape := func(key string, want int) string {
		t.Helper()
		status, text := call(t, s, key, "GET", "/metrics", "")
		equal(t, status, want)
		return text
	}

	scraper := newSecret(t, s, client.KeyRequest{Role: "metrics"})
	text := scrape(scraper, http.StatusOK)
	for _, line := range []string{
		`writ_decisions_total{code="",outcome="granted",tenant="default"} 1`, `writ_decisions_total{code="escalation_required",outcome="refused",tenant="default"} 1`,
		`writ_uses_total{protocol="http",tenant="default"} 2`, `writ_denials_total{code="not_granted",protocol="http",tenant="default"} 1`,
		`writ_executions_started_total{reason="moved",tenant="default"} 1`, `writ_route_refreshes_total 1`, `writ_route_denials_total 0`,
		`writ_sandboxes{state="running",tenant="default"} 1`, `writ_steps{state="open",tenant="default"} 1`, `writ_workers{state="ready"} 1`,
		`writ_call_duration_seconds_count{route="POST /v1/sandboxes/{id}/steps",status="403"} 1`, `writ_database_up 1`,
	} {
		contains(t, text, "\n"+line+"\n")
	}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "writ_") && !strings.HasPrefix(line, "#") {
			t.Errorf("a name lacks its prefix: %s", line)
		}
	}
	scrape("", http.StatusUnauthorized)
	scrape(newSecret(t, s, client.KeyRequest{Role: "approver"}), http.StatusForbidden)
	refused(t, errorOf(s.Admin.WithKey(scraper).Runs(ctx, client.Page{})), "not_permitted")
	for line := range strings.Lines(scrape(newSecret(t, s, client.KeyRequest{Role: "metrics", Tenant: "other"}), http.StatusOK)) {
		equal(t, strings.HasPrefix(line, "#") || strings.Contains(line, `tenant="other"`), true)
	}
}

func TestATraceGoesFromTheCallerToTheGatewayAndNeitherItNorTheLogHasASecret(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var spans []*tracepb.Span
	var exported []byte
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var batch collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &batch); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL, err)
		}
		mu.Lock()
		defer mu.Unlock()
		exported = append(exported, body...)
		for _, scope := range batch.GetResourceSpans()[0].GetScopeSpans() {
			spans = append(spans, scope.GetSpans()...)
		}
	}))
	defer receiver.Close()
	// A wrapper in the program's place keeps its log.
	bin, log := t.TempDir(), filepath.Join(t.TempDir(), "log")
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %q \"$@\" 2>>%q\n", filepath.Join(testbed.Binaries(t), "writ"), log)
	ok(t, exec.Command("sh", "-c", `printf %s "$1" >"$2" && chmod 755 "$2"`, "sh", wrapper, filepath.Join(bin, "writ")).Run())
	s := testbed.NewServer(bin, t.TempDir(), "--traces", receiver.URL, "--log-level", "debug", "--log-format", "json")
	ok(t, s.Start())
	t.Cleanup(func() { s.Signal(syscall.SIGKILL); s.KillHosts() })
	service := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if w.WriteHeader(http.StatusTeapot); r.Header.Get("Traceparent")+r.Header.Get("Writ-Trace") != "" {
			t.Error("the gateway changed a request")
		}
	})
	b := newBoxOn(t, s, client.SandboxRequest{Policy: withSecret(t, s, service, "")})
	token := must(b.CreatePortToken(ctx, b.ID, 8000, client.PortTokenRequest{}))(t).Token
	b.portRequest("/?writ_port_token=" + token).Body.Close()

	const traceID, callerSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	request := must(http.NewRequest(http.MethodPost, s.URL+"/v1/sandboxes/"+b.ID+"/exec", strings.NewReader(`{
		"argv": ["sh", "-c", "curl -s https://api.test/pot?in-query; curl -s https://other.test/"], "env": {"A": "in-env"},
		"step": {"step": "s", "capabilities": [{"type": "http", "host": "api.test", "methods": ["GET"], "paths": ["/**"]}]}}`)))(t)
	request.Header = http.Header{"Authorization": {"Bearer " + s.AdminKey}, "Traceparent": {"00-" + traceID + "-" + callerSpan + "-01"}}
	response := must(http.DefaultClient.Do(request))(t)
	response.Body.Close()
	equal(t, response.StatusCode, http.StatusOK)
	ok(t, s.Stop())

	names, tree := map[string]string{callerSpan: "the caller"}, ""
	for _, span := range spans {
		names[hex.EncodeToString(span.GetSpanId())] = span.GetName()
	}
	for _, span := range spans {
		if hex.EncodeToString(span.GetTraceId()) == traceID {
			tree += names[hex.EncodeToString(span.GetParentSpanId())] + " > " + span.GetName()
			for _, a := range span.GetAttributes() {
				if slices.Contains([]string{"url.path", "writ.denial", "http.response.status_code"}, a.GetKey()) {
					tree += " " + cmp.Or(a.GetValue().GetStringValue(), fmt.Sprint(a.GetValue().GetIntValue()))
				}
			}
			tree += "\n"
		}
	}
	const route = "POST /v1/sandboxes/{id}/exec"
	contains(t, tree, "the caller > "+route+" 200\n")
	for _, child := range []string{"commit step.granted", "worker StepService/Open", "worker CommandService/Run", "gateway /pot 418", "gateway / not_granted", "commit step.closed"} {
		contains(t, tree, route+" > "+child+"\n")
	}

	logged := string(must(os.ReadFile(log))(t))
	contains(t, logged, `"route":"`+route+`","status":200`)
	contains(t, logged, `"trace_id":"`+traceID)
	for line := range strings.Lines(logged) {
		equal(t, json.Valid([]byte(line)), true)
	}
	for _, secret := range []string{"the-value", "in-query", "in-env", s.AdminKey, token} {
		equal(t, strings.Contains(logged+string(exported), secret), false)
	}
}
