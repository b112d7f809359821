//go:build clients && linux

// Package browser_test drives a sandbox's Chromium with real clients, and judges by what a shop received.
package browser_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/testbed"
)

const (
	login  = "session=0c1d-outside"
	policy = `
scope:
  - {type: browser, actions: [navigate, submit, download, upload, clipboard], urls: [shop.test, other.test, cdn.test]}
  - {type: fs, mount: /work, mode: write}
budget: {max_ttl: 15m}
upstreams:
  shop.test: {origin: %[1]q, ca_file: %[2]q, credential: {secret: login, header: Cookie}}
  other.test: {origin: %[1]q, ca_file: %[2]q}
  cdn.test: {origin: %[1]q, ca_file: %[2]q}
`
)

// The tests share a sandbox and its browser, which is slow to start.
var (
	ctx     = context.Background()
	modules = os.Getenv("WRIT_TEST_MODULES")
	shop    = newShop()
	server  *testbed.Server
	sandbox client.Sandbox
	node    struct {
		input  io.WriteCloser
		output *bufio.Reader
	}
)

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "writ-browser-"))
	defer os.RemoveAll(dir)
	server = testbed.NewServer(os.Getenv("WRIT_TEST_BIN"), filepath.Join(dir, "data"))
	check(server.Start())
	defer server.Stop() //nolint:errcheck // its hosts are killed either way
	roots := filepath.Join(dir, "shop.pem")
	check(os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: shop.Certificate().Raw}), 0o644))
	must(server.Admin.PutSecret(ctx, "login", login))
	must(server.Admin.PutPolicy(ctx, "shop", fmt.Appendf(nil, policy, shop.URL, roots)))
	sandbox = must(server.Admin.CreateSandbox(ctx, client.SandboxRequest{Policy: "shop"}))

	playwright := exec.Command("node", "playwright.cjs")
	playwright.Env, playwright.Stderr = append(os.Environ(), "NODE_PATH="+modules), os.Stderr
	node.input, node.output = must(playwright.StdinPipe()), bufio.NewReader(must(playwright.StdoutPipe()))
	check(playwright.Start())
	defer node.input.Close()
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func may(actions string, urls ...string) client.Capability {
	return client.Browser(strings.Split(actions, ","), urls...)
}

// needs is how a denial names a capability.
func needs(action, url string) string {
	return fmt.Sprintf(`ask for the capability {"type":"browser","actions":[%q],"urls":[%q]}`, action, url)
}

var (
	readPricing = may("navigate", "shop.test/pricing")
	order       = may("submit", "shop.test/order/**")
)

type step struct {
	*testing.T
	id string
}

// open has the shop forget what it received.
func open(t *testing.T, capabilities ...client.Capability) step {
	t.Helper()
	s := step{t, must(server.Admin.OpenStep(ctx, sandbox.ID, client.StepRequest{Step: "test", Capabilities: capabilities, TTLSeconds: 900})).ID}
	t.Cleanup(func() {
		if s.close(); t.Failed() {
			for _, denial := range s.entries(ledger.Denial) {
				t.Log("denied:", denial.Protocol, denial.Reason)
			}
		}
	})
	shop.forget()
	return s
}

// drive opens a step, and connects Playwright to the browser.
func drive(t *testing.T, capabilities ...client.Capability) step {
	t.Helper()
	s := open(t, capabilities...)
	s.connect()
	return s
}

// visit is drive, with the pricing page loaded.
func visit(t *testing.T, capabilities ...client.Capability) step {
	t.Helper()
	s := drive(t, append(capabilities, readPricing)...)
	s.do(`await page.goto("https://shop.test/pricing")`)
	return s
}

func (s step) url() string { return must(server.Admin.BrowserEndpoint(ctx, sandbox.ID, s.id)).URL }

func (s step) connect() {
	s.Helper()
	s.do("await connect(%q)", s.url())
}

func (s step) close() { must(server.Admin.CloseStep(ctx, s.id)) }

// try runs JavaScript that has Playwright's browser, context and page.
func try(format string, args ...any) (string, error) {
	check(json.NewEncoder(node.input).Encode(fmt.Sprintf(format, args...)))
	var answer struct{ Value, Error string }
	if check(json.Unmarshal(must(node.output.ReadBytes('\n')), &answer)); answer.Error != "" {
		return "", errors.New(answer.Error)
	}
	return answer.Value, nil
}

func (s step) do(format string, args ...any) string {
	s.Helper()
	value, err := try(format, args...)
	if err != nil {
		s.Fatalf("%s: %v", fmt.Sprintf(format, args...), err)
	}
	return value
}

// fails returns the message of the error that the JavaScript must end with.
func (s step) fails(format string, args ...any) string {
	s.Helper()
	value, err := try(format, args...)
	if err == nil {
		s.Fatalf("%s gave %q, want an error", fmt.Sprintf(format, args...), value)
	}
	return err.Error()
}

// inPage evaluates an expression in the page.
func (s step) inPage(expression string) string {
	s.Helper()
	return s.do("return page.evaluate(%s)", must(json.Marshal(expression)))
}

// awaitConsole returns when a page's console has had the text, and forgets what that has had.
func (s step) awaitConsole(text string) {
	s.Helper()
	eventually(s.T, "the console said "+text, func() bool { return strings.Contains(s.do(`return logged.join("\n")`), text) })
	s.do("logged.length = 0")
}

func entries(chosen func(ledger.Entry) bool) (found []ledger.Entry) {
	body := must(server.Admin.Ledger(ctx, sandbox.Run))
	defer body.Close()
	for lines := json.NewDecoder(body); lines.More(); {
		var entry ledger.Entry
		if check(lines.Decode(&entry)); chosen(entry) {
			found = append(found, entry)
		}
	}
	return found
}

func (s step) entries(kind ledger.Kind) []ledger.Entry {
	return entries(func(e ledger.Entry) bool { return e.Step == s.id && e.Kind == kind })
}

// summary closes the step, and lists its entries as "browser submit shop.test/order" or "http GET shop.test/pricing".
func (s step) summary(kind ledger.Kind) string {
	s.close()
	var lines []string
	for _, e := range s.entries(kind) {
		lines = append(lines, fmt.Sprintf("%s %s %s", e.Protocol, e.Method, cmp.Or(e.Host+e.Path, e.Code)))
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "; ")
}
