//go:build linux

package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestStdioWithNoServer(t *testing.T) {
	t.Parallel()
	dir, project := t.TempDir(), shortDir(t)
	policyFile, ledgerFile := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "ledger.jsonl")
	must(t, os.WriteFile(policyFile, billingPolicy(t), 0o600))
	command := writMCP(t, nil, "--policy", policyFile, "--ledger", ledgerFile, "--mount", project+":/mnt/project:rw")
	command.Dir = project
	s := connect(t, &mcp.CommandTransport{Command: command, TerminateDuration: 20 * time.Second})
	testTools(t, s)
	testCommands(t, s)

	s.call(t, "", "write_file", args{"path": "kept.txt", "content": "kept", "step": "keep a file"})
	contains(t, s.call(t, "", "run_command", args{"command": "cat kept.txt"}).Stdout, "kept")
	must(t, s.Close())
	_, err := os.Stat(filepath.Join(project, "kept.txt"))
	must(t, err)
	ledger, err := os.ReadFile(ledgerFile)
	must(t, err)
	contains(t, string(ledger), `"name":"keep a file"`, `"kind":"denial"`, `"kind":"execution.ended"`, `"kind":"head"`)
}

func TestWithServer(t *testing.T) {
	t.Parallel()
	server := testbed.NewServer(testbed.Binaries(t), shortDir(t))
	must(t, server.Start())
	t.Cleanup(func() { must(t, server.Stop()) })
	admin := server.Admin
	_, err := admin.PutPolicy(t.Context(), "billing", billingPolicy(t))
	must(t, err)
	agent, err := admin.CreateKey(t.Context(), client.KeyRequest{Name: "agent", Role: "agent", Policies: []string{"billing"}})
	must(t, err)
	as := func(key string) []string { return []string{"WRIT_URL=" + server.URL, "WRIT_KEY=" + key} }

	t.Run("HTTP", func(t *testing.T) {
		command := writMCP(t, as(agent.Key), "--listen", "127.0.0.1:0", "--policy-name", "billing", "--approval-wait", "200ms")
		url, key := listening(t, command)
		s := connect(t, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(key)}})
		testGuards(t, url, key)
		testTools(t, s)
		testFiles(t, s)
		testApproval(t, s, admin)
		testCancellation(t, s, admin)

		go s.CallTool(t.Context(), sleeper) //nolint:errcheck // the signal cuts it off
		awaitOpenSteps(t, admin, 1)
		must(t, command.Process.Signal(syscall.SIGTERM))
		must(t, command.Wait())
		wantSandboxes(t, admin, 0)
	})
	t.Run("stdio with a run's key, whose client goes away during a call", func(t *testing.T) {
		run, err := admin.CreateRun(t.Context(), client.RunRequest{Policy: "billing", Scope: []client.Capability{client.Read("/work/few")}})
		must(t, err)
		command := writMCP(t, as(run.Key))
		input, err := command.StdinPipe()
		must(t, err)
		output, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		defer input.Close()
		s := connect(t, &mcp.IOTransport{Reader: output, Writer: input})
		contains(t, s.text(t, "list_capabilities", nil).text, "read /work/few")
		testCancellation(t, s, admin)

		go s.CallTool(t.Context(), sleeper) //nolint:errcheck // it is never answered
		awaitOpenSteps(t, admin, 1)
		began := time.Now()
		must(t, input.Close())
		must(t, command.Wait())
		if waited := time.Since(began); waited > 20*time.Second {
			t.Errorf("it waited %s for the command", waited)
		}
		wantSandboxes(t, admin, 0)
	})
	t.Run("a sandbox that was named is left, with nothing waiting", func(t *testing.T) {
		sandbox, err := admin.CreateSandbox(t.Context(), client.SandboxRequest{Policy: "billing"})
		must(t, err)
		s := connect(t, &mcp.CommandTransport{Command: writMCP(t, as(server.AdminKey), "--sandbox", sandbox.ID, "--approval-wait", "10ms")})
		s.call(t, "approval_pending", "run_command", refund("one"))
		must(t, s.Close())
		wantSandboxes(t, admin, 1)
		waiting(t, admin, 0)
	})
}

func refund(reason string) args {
	return args{"command": "curl -sS -X POST https://billing.internal/refunds", "allow": []string{"POST billing.internal/refunds"}, "escalate": args{"reason": reason}}
}

func testApproval(t *testing.T, s session, admin *client.Client) {
	first := s.call(t, "approval_pending", "run_command", refund("charged twice"))
	s.call(t, "approval_pending", "run_command", refund("charged twice"))
	step := waiting(t, admin, 1)[0]
	contains(t, first.Advice, "writ approve "+step.ID)
	_, err := admin.Approve(t.Context(), step.ID, client.Approval{})
	must(t, err)

	other := refund("charged twice")
	other["command"] = "echo another command"
	s.call(t, "approval_pending", "run_command", other)
	contains(t, s.call(t, "", "run_command", refund("charged twice")).Stdout, "billing saw POST /refunds")

	_, err = admin.Deny(t.Context(), waiting(t, admin, 1)[0].ID, client.Rejection{Reason: "once is enough"})
	must(t, err)
	contains(t, s.call(t, "escalation_denied", "run_command", other).Error, "once is enough")
}

var sleeper = &mcp.CallToolParams{Name: "run_command", Arguments: args{"command": "sleep 60", "ttl_seconds": 60}}

func testCancellation(t *testing.T, s session, admin *client.Client) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go s.CallTool(ctx, sleeper) //nolint:errcheck // it is cancelled
	awaitOpenSteps(t, admin, 1)
	cancel()
	awaitOpenSteps(t, admin, 0)
}

func testGuards(t *testing.T, url, key string) {
	for _, c := range []struct {
		key, host, origin string
		status            int
	}{
		{key: key, status: http.StatusOK},
		{status: http.StatusUnauthorized},
		{key: key + "x", status: http.StatusUnauthorized},
		{key: key, host: "rebound.example", status: http.StatusForbidden},
		{key: key, origin: "https://page.example", status: http.StatusForbidden},
	} {
		request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`))
		must(t, err)
		request.Host = c.host
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Origin": {c.origin}}
		response, err := bearer(c.key).RoundTrip(request)
		must(t, err)
		response.Body.Close()
		if response.StatusCode != c.status {
			t.Errorf("%+v: got %s", c, response.Status)
		}
	}
}

func TestFlagsAreChecked(t *testing.T) {
	for want, flags := range map[string][]string{
		"--policy FILE":     nil,
		"do not go with":    {"--policy", "p.yaml", "--run", "r"},
		"takes no policy":   {"--sandbox", "s", "--memory", "1G"},
		"so name a file":    {"--policy", "-"},
		"missing.yaml":      {"--policy", "missing.yaml"},
		"missing.tar":       {"--image", "./missing.tar"},
		"at least 16 bytes": {"--listen", "127.0.0.1:0"},
	} {
		command := writMCP(t, []string{"WRIT_MCP_KEY=short"}, flags...)
		command.Stderr = nil
		output, err := command.CombinedOutput()
		contains(t, fmt.Sprint(string(output), err), want, "exit status 1")
	}
}

func waiting(t *testing.T, admin *client.Client, want int) []client.Step {
	t.Helper()
	list, err := admin.Escalations(t.Context(), 0)
	if err != nil || len(list.Items) != want {
		t.Fatalf("want %d waiting steps, got %v, %v", want, list.Items, err)
	}
	return list.Items
}

func wantSandboxes(t *testing.T, admin *client.Client, want int) []client.Sandbox {
	t.Helper()
	list, err := admin.Sandboxes(t.Context(), "", client.Page{})
	if err != nil || len(list.Items) != want {
		t.Fatalf("want %d sandboxes, got %v, %v", want, list.Items, err)
	}
	return list.Items
}

func awaitOpenSteps(t *testing.T, admin *client.Client, want int) {
	t.Helper()
	sandbox := wantSandboxes(t, admin, 1)[0]
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		steps, err := admin.Steps(t.Context(), sandbox.ID, client.Page{})
		must(t, err)
		open := 0
		for _, step := range steps.Items {
			if step.State == "open" {
				open++
			}
		}
		if open == want {
			return
		}
	}
	t.Fatalf("there were never %d open steps", want)
}
