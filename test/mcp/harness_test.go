//go:build linux

// Package mcp_test drives writ mcp with the official MCP client.
package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const policyFormat = `version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET], paths: ["/invoices/**"]}
  - {type: fs, mount: /work, mode: write}
forbid:
  - {type: http, host: billing.internal, methods: [DELETE]}
escalation:
  - name: refunds
    within: [{type: http, host: billing.internal, methods: [POST], paths: [/refunds]}]
    decision: ask
upstreams:
  billing.internal: {origin: %q}
`

// billingPolicy starts a service that repeats each request's line, and returns a policy that leads to it.
func billingPolicy(t *testing.T) []byte {
	billing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "billing saw ", r.Method, " ", r.URL.Path)
	}))
	t.Cleanup(billing.Close)
	return fmt.Appendf(nil, policyFormat, billing.URL)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortDir leaves room for the names of sockets.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "writ-mcp-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func writMCP(t *testing.T, env []string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(testbed.Binaries(t), "writ"), append([]string{"mcp"}, args...)...)
	home := shortDir(t)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_RUNTIME_DIR=" + home}, env...)
	command.Stderr = t.Output()
	return command
}

// listening starts a writ mcp that serves HTTP, and returns the URL and the key that it prints.
func listening(t *testing.T, command *exec.Cmd) (url, key string) {
	output, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(os.Interrupt) // the test may have ended it
		_ = command.Wait()
	})
	_, err = fmt.Fscanf(bufio.NewReader(output), "%s\nAuthorization: Bearer %s\n", &url, &key)
	must(t, err)
	return url, key
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

type session struct{ *mcp.ClientSession }

func connect(t *testing.T, transport mcp.Transport) session {
	connected, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	t.Cleanup(func() { connected.Close() })
	return session{connected}
}

type args = map[string]any

// answer is a tool's result, as a model reads it.
type answer struct {
	Code, Error, Stdout, Stderr, Content string
	Needs, Advice, Entries               []string
	Base64                               bool
	ExitCode                             int `json:"exit_code"`
	NextOffset                           int `json:"next_offset"`

	text    string
	isError bool
}

// call fails the test unless the result has this code, which is empty for success.
func (s session) call(t *testing.T, code, tool string, arguments args) answer {
	t.Helper()
	a := s.text(t, tool, arguments)
	if err := json.Unmarshal([]byte(a.text), &a); err != nil || a.Code != code || a.isError != (code != "" || a.ExitCode != 0) {
		t.Fatalf("%s %.200v: want code %q, got %.2000s (error: %v)", tool, arguments, code, a.text, a.isError)
	}
	return a
}

func (s session) text(t *testing.T, tool string, arguments args) answer {
	t.Helper()
	result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	must(t, err)
	return answer{text: result.Content[0].(*mcp.TextContent).Text, isError: result.IsError}
}

func contains(t *testing.T, got any, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}
