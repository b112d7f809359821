//go:build linux

// Package e2e_test drives the real programs, with real sandboxes, through the API.
package e2e_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

var ctx = context.Background()

// shared is the server of every test that does not disturb its own.
var shared struct {
	sync.Once
	*testbed.Server
	err error
}

func TestMain(m *testing.M) {
	defer func() {
		if shared.Server != nil {
			_ = shared.Stop()
			os.RemoveAll(shared.Dir)
		}
	}()
	testbed.Main(m)
}

func server(t *testing.T) *testbed.Server {
	t.Helper()
	bin := testbed.Binaries(t)
	shared.Do(func() {
		dir, _ := os.MkdirTemp("", "writ-e2e-")
		shared.Server = testbed.NewServer(bin, dir)
		shared.err = shared.Start()
	})
	ok(t, shared.err)
	return shared.Server
}

func ownServer(t *testing.T, args ...string) *testbed.Server {
	t.Helper()
	// A long path shows that no socket's address depends on it.
	s := testbed.NewServer(testbed.Binaries(t), filepath.Join(t.TempDir(), strings.Repeat("long ", 30)), args...)
	ok(t, s.Start())
	t.Cleanup(func() { ok(t, s.Stop()) })
	return s
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must takes a call's results, and then the test: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ok(t, err)
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is not in %q", part, text)
	}
}

func refused(t *testing.T, err error, code string) {
	t.Helper()
	if client.ErrorCode(err) != code {
		t.Fatalf("got %v, want the code %s", err, code)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func uniqueName() string { return "n" + strings.ToLower(rand.Text()) }

// box is a sandbox of a test's own.
type box struct {
	*client.Client
	client.Sandbox
	t      *testing.T
	server *testbed.Server
}

// anyFiles lets steps ask for any file and for root. Standing holds nothing.
const anyFiles = "scope: [{type: fs, mount: /, mode: write}, {type: root}]\n"

func putPolicy(t *testing.T, s *testbed.Server, document string) string {
	t.Helper()
	return must(s.Admin.PutPolicy(ctx, uniqueName(), []byte(document)))(t).Name
}

func newBox(t *testing.T, policy string) *box {
	t.Helper()
	return newBoxOn(t, server(t), client.SandboxRequest{Policy: putPolicy(t, server(t), policy)})
}

func defaultBox(t *testing.T) *box {
	t.Helper()
	return newBoxOn(t, server(t), client.SandboxRequest{})
}

func newBoxOn(t *testing.T, s *testbed.Server, request client.SandboxRequest) *box {
	t.Helper()
	return newBoxAs(t, s, s.Admin, request)
}

func newBoxAs(t *testing.T, s *testbed.Server, c *client.Client, request client.SandboxRequest) *box {
	t.Helper()
	// Less memory is quicker to save. A snapshot or a template may have memory of its own size.
	if testbed.Emulated && request.Snapshot == "" && request.Template == "" {
		request.Limits.MemoryMB = cmp.Or(request.Limits.MemoryMB, 256)
	}
	b := &box{c, must(c.CreateSandbox(ctx, request))(t), t, s}
	t.Cleanup(func() { _ = c.DeleteSandbox(ctx, b.ID) })
	return b
}

func (b *box) open(capabilities ...client.Capability) string {
	b.t.Helper()
	return must(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "test", Capabilities: capabilities}))(b.t).ID
}

func (b *box) close(step string) {
	b.t.Helper()
	must(b.CloseStep(ctx, step))(b.t)
}

func shell(step, script string) client.ExecRequest {
	return client.ExecRequest{Argv: []string{"bash", "-c", script}, Step: client.StepChoice{ID: step}, TimeoutSeconds: 120}
}

func (b *box) try(step, script string) client.ExecResult {
	b.t.Helper()
	return must(b.Exec(ctx, b.ID, shell(step, script)))(b.t)
}

// run returns the output of a script that must succeed.
func (b *box) run(step, script string) string {
	b.t.Helper()
	result := b.try(step, "set -e; "+script)
	if result.ExitCode != 0 {
		b.t.Fatalf("%s: exit code %d: %s%s", script, result.ExitCode, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// fails checks that a script fails, saying something with the given text.
func (b *box) fails(step, script, text string) {
	b.t.Helper()
	if result := b.try(step, script); result.ExitCode == 0 || !strings.Contains(result.Stderr+result.Stdout, text) {
		b.t.Fatalf("%s: exit code %d and %q, want a failure with %q", script, result.ExitCode, result.Stdout+result.Stderr, text)
	}
}

// session is a command that a test talks to, line by line.
type session struct {
	*box
	client.Command
	output *bufio.Reader
	exit   chan client.Exit
	// failure is set before exit is closed.
	failure error
}

func (b *box) talk(step, script string) *session {
	b.t.Helper()
	return b.talkTo(shell(step, script))
}

func (b *box) talkTo(request client.ExecRequest) *session {
	b.t.Helper()
	request.KeepStdin = true
	stream := must(b.ExecStream(ctx, b.ID, request))(b.t)
	reader, writer, err := os.Pipe()
	ok(b.t, err)
	b.t.Cleanup(func() { stream.Close(); reader.Close() })
	s := &session{b, *must(stream.Next())(b.t).Started, bufio.NewReader(reader), make(chan client.Exit, 1), nil}
	go func() {
		defer writer.Close()
		defer close(s.exit)
		var event client.CommandEvent
		for event, s.failure = stream.Next(); s.failure == nil; event, s.failure = stream.Next() {
			if event.Exit != nil {
				s.exit <- *event.Exit
			} else {
				_, _ = writer.Write(event.Output.Data)
			}
		}
	}()
	return s
}

func (s *session) send(text string) {
	s.t.Helper()
	ok(s.t, s.SendInput(ctx, s.box.ID, s.ID, []byte(text), false))
}

func (s *session) line() string {
	s.t.Helper()
	return strings.TrimSpace(must(s.output.ReadString('\n'))(s.t))
}

// ask has a session of the script repl run one command, and returns its one line of output.
func (s *session) ask(command string) string {
	s.t.Helper()
	s.send(command + "\n")
	return s.line()
}

const repl = `while read -r command; do eval "$command" 2>&1 </dev/null | tr '\n' ' '; echo; done`

func (s *session) until(text string) {
	s.t.Helper()
	for !strings.Contains(s.line(), text) { //nolint:revive // the condition reads
	}
}

func (b *box) export() []byte {
	b.t.Helper()
	body := must(b.Ledger(ctx, b.Sandbox.Run))(b.t)
	defer body.Close()
	return must(io.ReadAll(body))(b.t)
}

// entries returns the ledger's entries of the given kinds, or all of them.
func (b *box) entries(kinds ...ledger.Kind) (found []ledger.Entry) {
	b.t.Helper()
	for line := range strings.Lines(string(b.export())) {
		var entry ledger.Entry
		ok(b.t, json.Unmarshal([]byte(line), &entry))
		if len(kinds) == 0 || slices.Contains(kinds, entry.Kind) {
			found = append(found, entry)
		}
	}
	return found
}

func (b *box) kinds() string {
	b.t.Helper()
	var kinds []string
	for _, entry := range b.entries() {
		kinds = append(kinds, string(entry.Kind))
	}
	return strings.Join(kinds, " ")
}

func (b *box) state() client.Sandbox {
	b.t.Helper()
	return must(b.Client.Sandbox(ctx, b.ID))(b.t)
}

// upstream is a service on loopback that remembers what reached it.
type upstream struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

func newUpstream(t *testing.T, handler http.HandlerFunc) *upstream {
	u := &upstream{}
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		u.seen = append(u.seen, strings.TrimSpace(fmt.Sprint(r.Method, " ", r.Host, r.URL, " ", r.Header.Get("Authorization"))))
		u.mu.Unlock()
		if handler != nil {
			handler(w, r)
		}
	}))
	t.Cleanup(func() { u.CloseClientConnections(); u.Close() })
	return u
}

func (u *upstream) received() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Join(u.seen, "; ")
}

// policy has api.test, which is this upstream, in its scope beside all files.
func (u *upstream) policy() string {
	return `scope: [{type: http, host: api.test, methods: ["*"], paths: ["/**"]}, {type: fs, mount: /, mode: write}, {type: root}]
upstreams: {api.test: {origin: "` + u.URL + `"}}
`
}

var getAPI = client.HTTP("GET", "api.test", "/**")

func status(url string) string { return "curl -s -o /dev/null -w '%{http_code}' " + url }

// call makes a request as curl would, and returns the status with the body.
func call(t *testing.T, s *testbed.Server, key, method, path, body string) (int, string) {
	t.Helper()
	request := must(http.NewRequest(method, s.URL+path, strings.NewReader(body)))(t)
	request.Header.Set("Authorization", "Bearer "+key)
	response := must(http.DefaultClient.Do(request))(t)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}
