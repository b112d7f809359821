//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
)

func TestBadInputGetsAProblemThatNamesItsCause(t *testing.T) {
	b := defaultBox(t)
	sandbox := "/v1/sandboxes/" + b.ID
	for _, c := range []struct{ route, body, want string }{
		{"POST " + sandbox + "/steps", "{\"step\": \"s\",\n\"step\": \"t\"}", `400 invalid_request 2 step`},
		{"POST " + sandbox + "/steps", `{"step": "s", "capabilities": [], "ttl": 1}`, `400 invalid_request 1 ttl`},
		{"POST " + sandbox + "/steps", `{"step": "s", "capabilities": [{"type": "rocket"}]}`, `400 invalid_request 1 capabilities[0].type`},
		{"POST " + sandbox + "/steps", strings.Repeat(" ", 64<<10+1), `413 too_large 0 `},
		{"POST " + sandbox + "/exec", "{\"argv\": [\"true\"],\n\"step\": {\"step\": \"s\",\n\"capabilities\": [{\"type\": \"fs\"}]}}", `400 invalid_request 3 step.capabilities[0].mount`},
		{"POST " + sandbox + "/exec", `{"argv": ["true"], "step": ""}`, `400 invalid_request 1 step`},
		{"POST " + sandbox + "/exec", `{"argv": "true"}`, `400 invalid_request 1 argv`},
		{"POST " + sandbox + "/exec", `{"argv": ["a\u0000"]}`, `400 invalid_request 0 `},
		{"POST " + sandbox + "/exec", `{"argv": ["true"], "timeout_seconds": -1}`, `400 invalid_request 1 timeout_seconds`},
		{"GET " + sandbox + "/files?path=/etc/passwd&step=", "", `400 invalid_request 0 `},
		{"GET " + sandbox + "/files?path=/etc/passwd&stpe=x", "", `400 invalid_request 0 `},
		{"GET " + sandbox + "/files?path=%ff", "", `400 invalid_request 0 `},
		{"POST /v1/sandboxes", `{"template": "other"}`, `404 not_found 0 `},
		{"POST /v1/sandboxes", `{"limits": {"memory": 1}}`, `400 invalid_request 1 limits.memory`},
		{"PUT /v1/policies/p", "version: 1\r\nscope:\r\n  - {type: http, host: a.test, methods: [GET], path: [/]}", `400 invalid_request 3 scope[0].path`},
		{"PUT /v1/policies/a%20b", "{}", `400 invalid_request 0 `},
		{"PUT /v1/secrets/s", `{"value": "a\nb"}`, `400 invalid_request 0 `},
		{"GET /v1/nothing", "", `404 not_found 0 `},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		status, body := call(t, b.server, b.server.AdminKey, method, path, c.body)
		var problem client.Error
		ok(t, json.Unmarshal([]byte(body), &problem))
		if got := fmt.Sprint(status, " ", problem.Code, " ", problem.Line, " ", problem.Field); got != c.want {
			t.Errorf("%s %.60q: got %s (%s), want %s", c.route, c.body, got, problem.Detail, c.want)
		}
	}
	status, _ := call(t, b.server, b.server.AdminKey, "POST", sandbox+"/exec", `{"argv": `+strings.Repeat("[", 1<<20))
	equal(t, status, http.StatusBadRequest)
	equal(t, b.kinds(), "run.started execution.started head")
}

func TestDocumentsAsPeopleSaveThemMeanTheSame(t *testing.T) {
	s := server(t)
	clean := must(s.Admin.PutPolicy(ctx, uniqueName(), []byte("scope:\n- {type: http, host: api.test, methods: [GET], paths: [/a]}\n")))(t)
	saved := must(s.Admin.PutPolicy(ctx, clean.Name, []byte("\uFEFFscope:\r\n- {type: http, host: API.Test, methods: [get], paths: [/a]}\r\n")))(t)
	equal(t, fmt.Sprint(saved), fmt.Sprint(clean))
	b := newBoxOn(t, s, client.SandboxRequest{Policy: clean.Name})
	status, body := call(t, s, s.AdminKey, "POST", "/v1/sandboxes/"+b.ID+"/steps",
		"\uFEFF{\"step\": \"s\",\r\n\t\"capabilities\": [{\"type\": \"http\", \"host\": \"Api.Test.\", \"methods\": [\"Get\"], \"paths\": [\"\\/a\"]}]}\r\n")
	equal(t, status, http.StatusCreated)
	contains(t, body, `{"type":"http","host":"api.test","methods":["GET"],"paths":["/a"]}`)
}

func TestPublicRoutesAndTheOpenAPIDocument(t *testing.T) {
	s := server(t)
	for _, path := range []string{"/healthz", "/.well-known/jwks.json"} {
		status, _ := call(t, s, "", "GET", path, "")
		equal(t, status, http.StatusOK)
	}
	_, body := call(t, s, "", "GET", "/openapi.json", "")
	var document struct {
		Paths map[string]map[string]struct{ Security []any }
	}
	ok(t, json.Unmarshal([]byte(body), &document))
	contains(t, body, `"#/components/schemas/ExecRequest"`)
	for path, operations := range document.Paths {
		for method, operation := range operations {
			status, _ := call(t, s, "", strings.ToUpper(method), path, "")
			isAPI := (strings.HasPrefix(path, "/v1/") && !strings.HasPrefix(path, "/v1/sign-in")) || path == "/metrics"
			if isAPI != (status == http.StatusUnauthorized) || isAPI != (len(operation.Security) > 0) {
				t.Errorf("%s %s answers %d without a key", method, path, status)
			}
		}
	}
}

func TestListsComeInPagesNewestFirst(t *testing.T) {
	agent := newKey(t, server(t), client.KeyRequest{Role: "agent"})
	var made, listed string
	for range 5 {
		made = must(agent.CreateRun(ctx, client.RunRequest{}))(t).ID + made
	}
	for page := (client.Page{Limit: 2}); ; {
		runs := must(agent.Runs(ctx, page))(t)
		for _, run := range runs.Items {
			listed += run.ID
		}
		if page.After = runs.Next; runs.Next == "" {
			break
		}
	}
	equal(t, listed, made)
}

func TestTheDefaultPolicyIsTheKeysThenTheServers(t *testing.T) {
	s := ownServer(t, "--default-policy", "open")
	equal(t, must(s.Admin.CreateRun(ctx, client.RunRequest{}))(t).Policy, "open")
	agent := newKey(t, s, client.KeyRequest{Role: "agent", Policies: []string{"default", "open"}})
	equal(t, must(agent.CreateRun(ctx, client.RunRequest{}))(t).Policy, "default")
}
