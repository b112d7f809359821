//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/host/driver/browser"
)

const pagePolicy = `scope:
  - {type: browser, actions: [navigate], urls: [site.test]}
  - {type: http, host: site.test, methods: [GET], paths: ["/**"]}
  - {type: fs, mount: /etc, mode: write}
  - {type: port, ports: [9222]}
  - {type: root}
budget: {max_ttl: 30m}
upstreams: {site.test: {origin: %q}}
`

// servePage has 60 images, 20 scripts, 10 style sheets and 10 fetches, none of which may be cached.
func servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	kind := map[string][2]string{
		".svg": {"image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="16" height="16"><circle r="9"/></svg>`},
		".js":  {"text/javascript", "ran++"},
		".css": {"text/css", "p { margin: 0 }"},
		".txt": {"text/plain", "data"},
	}[path.Ext(r.URL.Path)]
	w.Header().Set("Content-Type", cmp.Or(kind[0], "text/html"))
	if fmt.Fprint(w, kind[1]); r.URL.Path != "/" {
		return
	}
	fmt.Fprint(w, `<!doctype html><link rel=icon href=data:,><script>ran = 0; fetched = [...Array(10).keys()].map(i => fetch(i + ".txt").then(r => r.text()))</script>`)
	for i, tag := range slices.Concat(slices.Repeat([]string{"<link rel=stylesheet href=%d.css>"}, 10),
		slices.Repeat([]string{"<script src=%d.js></script>"}, 20), slices.Repeat([]string{"<img src=%d.svg>"}, 60)) {
		fmt.Fprintf(w, tag, i)
	}
}

// loadedCount is 100 once all of them have arrived.
const loadedCount = `Promise.all(fetched).then(texts => texts.filter(text => text == "data").length + ran +
	[...document.styleSheets].filter(sheet => sheet.cssRules.length).length + [...document.images].filter(image => image.naturalWidth).length)`

func (b *bench) pageLoad() (err error) {
	site := httptest.NewServer(http.HandlerFunc(servePage))
	defer site.Close()
	if _, err := b.server.Admin.PutPolicy(b.ctx, "page", fmt.Appendf(nil, pagePolicy, site.URL)); err != nil {
		return err
	}
	var loads []operation
	for _, connect := range []func(sandbox string) (*websocket.Conn, error){b.relayedChromium, b.directChromium} {
		sandbox, createErr := b.create("page")
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox)) }()
		conn, connectErr := connect(sandbox)
		if connectErr != nil {
			return connectErr
		}
		defer conn.CloseNow()
		loads = append(loads, timed(openTab(b.ctx, conn).load))
	}
	times, err := takeTurns(b.rounds, loads...)
	if err == nil {
		b.table.compare("Load a page with 100 subresources", times[0], "Chromium in a step, driven directly", times[1], 1.25)
	}
	return err
}

func (b *bench) longStep(sandbox string, capabilities ...client.Capability) (string, error) {
	step, err := b.server.Admin.OpenStep(b.ctx, sandbox, client.StepRequest{Step: "bench", Capabilities: capabilities, TTLSeconds: 1800})
	return step.ID, err
}

func (b *bench) relayedChromium(sandbox string) (*websocket.Conn, error) {
	step, stepErr := b.longStep(sandbox, client.Browser([]string{"navigate"}, "site.test"))
	endpoint, err := b.server.Admin.BrowserEndpoint(b.ctx, sandbox, step)
	if err = cmp.Or(stepErr, err); err != nil {
		return nil, err
	}
	conn, _, err := websocket.Dial(b.ctx, endpoint.URL, nil)
	return conn, err
}

// directChromium runs the driver's program, with its settings, as a step's own process. Its requests pass the gateway too.
func (b *bench) directChromium(sandbox string) (*websocket.Conn, error) {
	admin := b.server.Admin
	step, err := b.longStep(sandbox, client.HTTP("GET", "site.test", "/**"), client.Write("/etc"), client.Root(), client.Serve(9222))
	if err != nil {
		return nil, err
	}
	root, err := admin.Exec(b.ctx, sandbox, client.ExecRequest{Argv: []string{"cat", "/etc/ssl/certs/writ-root.pem"}})
	for name, content := range browser.Files([]byte(root.Stdout)) {
		_, writeErr := admin.Files(sandbox, step).As("root").Write(b.ctx, name, bytes.NewReader(content), 0o644)
		err = cmp.Or(err, writeErr)
	}
	if err == nil {
		argv := append([]string{"/usr/lib/chromium/chromium", "--remote-debugging-port=9222"}, browser.Arguments...)
		_, err = admin.Exec(b.ctx, sandbox, client.ExecRequest{Argv: argv, Env: browser.Environment, Background: true, Step: client.StepChoice{ID: step}})
	}
	if err != nil {
		return nil, err
	}
	through := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		port, err := admin.DialPort(ctx, sandbox, 9222)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(port, far); port.Close() }()
		go func() { _, _ = io.Copy(far, port); far.Close() }()
		return near, nil
	}}}
	response, err := through.Get("http://localhost:9222/json/version")
	for deadline := time.Now().Add(2 * time.Minute); err != nil && time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		response, err = through.Get("http://localhost:9222/json/version")
	}
	if err != nil {
		return nil, fmt.Errorf("start Debian's chromium: %w", err)
	}
	defer response.Body.Close()
	var version struct{ WebSocketDebuggerURL string }
	if err := json.NewDecoder(response.Body).Decode(&version); err != nil {
		return nil, err
	}
	conn, _, err := websocket.Dial(b.ctx, version.WebSocketDebuggerURL, &websocket.DialOptions{HTTPClient: through})
	return conn, err
}

// A tab keeps its first error, after which it does nothing.
type tab struct {
	ctx     context.Context
	conn    *websocket.Conn
	session string
	err     error
}

type cdpResult struct {
	TargetID, SessionID string
	Result              struct{ Value int }
}

// openTab listens to the page and the network, as Playwright does.
func openTab(ctx context.Context, conn *websocket.Conn) *tab {
	t := &tab{ctx: ctx, conn: conn}
	conn.SetReadLimit(-1)
	target := t.call("Target.createTarget", `{"url": "about:blank"}`, "").TargetID
	t.session = t.call("Target.attachToTarget", `{"flatten": true, "targetId": "`+target+`"}`, "").SessionID
	t.call("Page.enable", "{}", "")
	t.call("Network.enable", "{}", "")
	return t
}

// call waits for the answer, and then for an event if one is named.
func (t *tab) call(method, params, event string) (result cdpResult) {
	command := fmt.Sprintf(`{"id": 1, "sessionId": %q, "method": %q, "params": %s}`, t.session, method, params)
	t.err = cmp.Or(t.err, t.conn.Write(t.ctx, websocket.MessageText, []byte(strings.Replace(command, `"sessionId": "", `, "", 1))))
	for answered := false; t.err == nil; {
		var m struct {
			ID     int
			Method string
			Result cdpResult
			Error  json.RawMessage
		}
		if t.err = wsjson.Read(t.ctx, t.conn, &m); m.Error != nil {
			t.err = fmt.Errorf("%s: %s", method, m.Error)
		}
		if m.ID != 0 {
			answered, result = true, m.Result
		}
		if answered && m.Method == event {
			break
		}
	}
	return result
}

func (t *tab) load() error {
	t.call("Page.navigate", `{"url": "https://site.test/"}`, "Page.loadEventFired")
	count := t.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q, "awaitPromise": true}`, loadedCount), "").Result.Value
	if t.err == nil && count != 100 {
		return fmt.Errorf("the page loaded %d of its subresources", count)
	}
	return t.err
}
