//go:build linux

package mcp_test

import (
	"slices"
	"strings"
	"testing"
)

const getInvoice = "curl -sS https://billing.internal/invoices/42"

// testTools is what must hold on every transport.
func testTools(t *testing.T, s session) {
	t.Run("the model is told its scope", func(t *testing.T) {
		scope := s.text(t, "list_capabilities", nil).text
		contains(t, scope, "GET billing.internal/invoices/**", "write /work", "POST billing.internal/refunds", "DELETE billing.internal")
		contains(t, s.InitializeResult().Instructions, scope)
		if strings.Contains(scope, "127.0.0.1") {
			t.Errorf("it is shown an upstream: %s", scope)
		}
	})
	t.Run("a denial names what to ask for, for one call", func(t *testing.T) {
		denied := s.call(t, "denied", "run_command", args{"command": getInvoice})
		contains(t, denied.Advice, `"allow"`, `"escalate"`)
		if !slices.Equal(denied.Needs, []string{"GET billing.internal/invoices/42"}) {
			t.Fatalf("it needs %q", denied.Needs)
		}
		contains(t, s.call(t, "", "run_command", args{"command": getInvoice, "allow": denied.Needs}).Stdout, "billing saw GET /invoices/42")
		s.call(t, "denied", "run_command", args{"command": getInvoice})
	})
	t.Run("a refusal says whether to escalate", func(t *testing.T) {
		beyond := s.call(t, "escalation_required", "run_command", args{"command": "true", "allow": []string{"read /work", "POST billing.internal/refunds"}})
		contains(t, beyond.Advice, `"escalate": {"reason"`)
		if !slices.Equal(beyond.Needs, []string{"POST billing.internal/refunds"}) {
			t.Errorf("it needs %q", beyond.Needs)
		}
		contains(t, s.call(t, "forbidden", "run_command", args{"command": "true", "allow": []string{"DELETE billing.internal/x"}}).Advice, "no escalation")
		s.call(t, "escalation_denied", "run_command", args{"command": "true", "allow": []string{"root"}, "escalate": args{"reason": "no rule has it"}})
	})
	t.Run("a denied file names what to ask for", func(t *testing.T) {
		write := args{"path": "/work/new/é &.txt", "content": "<b>\n"}
		write["allow"] = s.call(t, "file_denied", "write_file", write).Needs
		s.call(t, "", "write_file", write)
		read := args{"path": write["path"]}
		read["allow"] = s.call(t, "file_denied", "read_file", read).Needs
		if got := s.call(t, "", "read_file", read); got.Content != write["content"] {
			t.Errorf("read %s", got.text)
		}
		contains(t, s.call(t, "", "list_directory", args{"path": "/work/new", "allow": []string{"read /work"}}).Entries, "é &.txt (4 bytes)")
	})
}

func testCommands(t *testing.T, s session) {
	t.Run("input, environment and status", func(t *testing.T) {
		got := s.call(t, "", "run_command", args{"command": `cat; echo "$V $PWD" >&2; exit 3`, "stdin": "in", "env": args{"V": "$(x)"}, "cwd": "/usr"})
		if got.Stdout != "in" || got.Stderr != "$(x) /usr\n" || got.ExitCode != 3 {
			t.Errorf("got %s", got.text)
		}
	})
	t.Run("a capability may be an object, and is read strictly", func(t *testing.T) {
		invoices := args{"type": "http", "host": "billing.internal", "methods": []string{"GET"}, "paths": []string{"/invoices/*"}}
		contains(t, s.call(t, "", "run_command", args{"command": getInvoice, "allow": []any{invoices}}).Stdout, "billing saw")
		contains(t, s.call(t, "escalation_required", "run_command", args{"command": "true", "allow": []any{args{"preset": "pip"}}}).Needs, "GET,HEAD ", "/simple/**")
		tools := args{"type": "mcp", "host": "tools.internal", "tools": []string{"search"}, "args": args{"q": "any"}}
		contains(t, s.call(t, "escalation_required", "run_command", args{"command": "true", "allow": []any{tools}}).Needs, `mcp tools.internal search args={"/q":"any"}`)
		invoices["max_request"] = 1
		contains(t, s.call(t, "invalid_request", "run_command", args{"command": "true", "allow": []any{invoices}}).Error, "max_request")
		contains(t, s.call(t, "invalid_request", "run_command", args{"command": "true", "allow": []string{"billing.internal"}}).Error, "GET host/path")
		if got := s.text(t, "run_command", args{"command": "true", "alow": []string{"root"}}); !got.isError {
			t.Errorf("a misspelt argument gave %s", got.text)
		}
	})
	t.Run("a hidden directory brings a hint", func(t *testing.T) {
		contains(t, s.call(t, "", "run_command", args{"command": "touch /work/x"}).Advice, "write DIR")
	})
	t.Run("the deadline kills a command, and keeps its output", func(t *testing.T) {
		got := s.call(t, "step_ended", "run_command", args{"command": "echo begun; sleep 60", "ttl_seconds": 2})
		contains(t, got.text, "begun", "ttl_seconds")
	})
	t.Run("output is bounded", func(t *testing.T) {
		got := s.call(t, "", "run_command", args{"command": "echo first; seq 300000; echo last"})
		if len(got.Stdout) > 17<<10 || !strings.HasPrefix(got.Stdout, "first\n") || !strings.HasSuffix(got.Stdout, "last\n") {
			t.Errorf("got %d bytes", len(got.Stdout))
		}
		contains(t, got.Stdout, "bytes left out")
	})
}

func testFiles(t *testing.T, s session) {
	work := []string{"write /work"}
	t.Run("a long text is read in pages of whole characters", func(t *testing.T) {
		text := strings.Repeat("€", 20000)
		s.call(t, "", "write_file", args{"path": "/work/long", "content": text, "allow": work})
		first := s.call(t, "", "read_file", args{"path": "/work/long", "allow": work})
		rest := s.call(t, "", "read_file", args{"path": "/work/long", "allow": work, "offset": first.NextOffset})
		if first.Content+rest.Content != text || rest.NextOffset != 0 {
			t.Errorf("read %d and %d bytes", len(first.Content), len(rest.Content))
		}
	})
	t.Run("bytes are base64", func(t *testing.T) {
		s.call(t, "", "write_file", args{"path": "/work/bytes", "content": "AP8=", "base64": true, "allow": work})
		if got := s.call(t, "", "read_file", args{"path": "/work/bytes", "allow": work}); !got.Base64 || got.Content != "AP8=" {
			t.Errorf("read %s", got.text)
		}
		s.call(t, "invalid_request", "write_file", args{"path": "/work/bytes", "content": "!", "base64": true, "allow": work})
		s.call(t, "not_found", "read_file", args{"path": "/work/missing", "allow": work})
	})
	t.Run("a long directory is listed in pages", func(t *testing.T) {
		s.call(t, "", "run_command", args{"command": "mkdir /work/many && cd /work/many && touch $(seq 250)", "allow": work})
		first := s.call(t, "", "list_directory", args{"path": "/work/many", "allow": work})
		rest := s.call(t, "", "list_directory", args{"path": "/work/many", "allow": work, "offset": first.NextOffset})
		if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.Entries, rest.Entries)))); len(first.Entries) != 200 || len(all) != 250 {
			t.Errorf("listed %d, and %d in all", len(first.Entries), len(all))
		}
	})
}
