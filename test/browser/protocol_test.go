//go:build clients && linux

package browser_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/host/driver/browser"
)

// cdp is a client that sends what no library would.
type cdp struct {
	step
	*websocket.Conn
	ctx context.Context
}

func (s step) dial() cdp {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	s.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, s.url(), nil)
	check(err)
	conn.SetReadLimit(-1)
	s.Cleanup(func() { conn.CloseNow() })
	return cdp{s, conn, ctx}
}

// exchange returns the answer to a message, or why the connection ended.
func (c cdp) exchange(message string) string {
	_ = c.Write(c.ctx, websocket.MessageText, []byte(message)) // the reading says why
	for {
		_, data, err := c.Read(c.ctx)
		if err != nil {
			return err.Error()
		}
		if strings.HasPrefix(string(data), `{"id"`) {
			return string(data)
		}
	}
}

func (c cdp) call(session, method, params string) string {
	return c.exchange(fmt.Sprintf(`{"id": 1, "sessionId": %q, "method": %q, "params": %s}`, session, method, params))
}

func field(answer, name string) string {
	var parsed struct{ Result map[string]string }
	check(json.Unmarshal([]byte(answer), &parsed))
	return parsed.Result[name]
}

func (c cdp) newPage() (session string) {
	target := field(c.call("", "Target.createTarget", `{"url": "about:blank"}`), "targetId")
	return field(c.call("", "Target.attachToTarget", `{"flatten": true, "targetId": "`+target+`"}`), "sessionId")
}

func TestOnlyKnownMethodsAndParametersPass(t *testing.T) {
	s := open(t, readPricing)
	c := s.dial()
	page, second := c.newPage(), field(c.call("", "Target.attachToBrowserTarget", "{}"), "sessionId")
	for _, refused := range [][3]string{
		{"", "Fetch.enable", `{}`},
		{second, "Fetch.enable", `{}`},
		{"", "Storage.getCookies", `{}`},
		{"", "Target.sendMessageToTarget", `{"message": "{}"}`},
		{"", "Target.exposeDevToolsProtocol", `{"targetId": "x"}`},
		{"", "Target.attachToTarget", `{"targetId": "x"}`},
		{"", "Target.createBrowserContext", `{"proxyServer": "other.test:8080"}`},
		{"", "Target.createTarget", `{"url": "file:///etc/passwd"}`},
		{"", "Target.createTarget", `{"url": "about:blank", "URL": "file:///etc/passwd"}`},
		{"", "Browser.grantPermissions", `{"permissions": ["clipboardReadWrite"]}`},
		{"", "Browser.grantPermissions", `{"permissions": ["videoCapture"]}`},
		{page, "Network.loadNetworkResource", `{"url": "https://shop.test/order/x", "options": {"disableCache": true, "includeCredentials": true}}`},
		{page, "Page.setBypassCSP", `{"enabled": true}`},
		{page, "Page.setDownloadBehavior", `{"behavior": "allow", "downloadPath": "/tmp"}`},
		{page, "Page.navigate", `{"url": "about:blank", "url": "chrome://settings"}`},
		{page, "Page.navigate", `{"url": " FILE:///etc/passwd"}`},
		{page, "Page.navigate", `{"url": "view-source:https://shop.test/pricing"}`},
		{page, "Input.dispatchKeyEvent", `{"type": "keyDown", "commands": ["Paste"]}`},
		{page, "Input.dispatchKeyEvent", `{"type": "keyDown", "nativeVirtualKeyCode": 123}`},
		{page, "Input.dispatchDragEvent", `{"type": "drop", "x": 1, "y": 1, "data": {"items": [], "dragOperationsMask": 1, "files": ["/etc/passwd"]}}`},
	} {
		contains(t, c.call(refused[0], refused[1], refused[2]), "(command_refused)")
	}
	contains(t, s.dial().call(page, "Runtime.evaluate", `{"expression": "1"}`), "Session with given id not found")
	contains(t, c.call(page, "Runtime.evaluate", `{"expression": "6 * 7"}`), `"value":42`)
	c.call(page, "Page.close", "{}")
	s.close()
	equal(t, len(s.entries(ledger.Denial)), 20)
	equal(t, len(shop.got("")), 0)
}

func TestMalformedAndOversizedMessagesAreRefused(t *testing.T) {
	s := open(t, readPricing)
	for _, message := range []string{
		"", "null", "[]", `{"id": 1}`, `{"id": "1", "method": "Browser.getVersion"}`, `{"id": 1, "method": "Browser.getVersion", "params": []}`,
		`{"id": 1, "method": "Browser.getVersion", "Method": "Storage.getCookies"}`, "{\"id\": 1, \"method\": \"\xff\"}",
		`{"id": 1, "method": "Browser.getVersion"}` + "\x00" + `{"id": 2, "method": "Storage.getCookies"}`, strings.Repeat("[", 1<<20),
	} {
		contains(t, s.dial().exchange(message), "a message is a JSON object")
	}
	contains(t, s.dial().call("", "Target.createTarget", `{"url": "data:,`+strings.Repeat("x", browser.MaxCommandBytes)+`"}`), "MessageTooBig")
	contains(t, s.dial().call("", "Browser.getVersion", "{}"), "Chrome/")
	equal(t, s.summary(ledger.Denial), "browser command limit_exceeded; browser command malformed_request")
}

func TestACrashedBrowserSaysSoAndStartsFresh(t *testing.T) {
	s := visit(t, may("navigate", "shop.test/account"))
	s.do(`await page.goto("https://shop.test/account")`)
	c := s.dial()
	contains(t, c.call("", "Browser.crash", "{}"), "the browser has crashed")
	contains(t, c.call("", "Browser.getVersion", "{}"), "the next connection starts a fresh one")
	s.fails("await page.evaluate('1')")

	s.connect()
	equal(t, s.do(tabs), "about:blank")
	s.do(`await page.goto("https://shop.test/pricing")`)
	equal(t, s.inPage("document.cookie"), "")
	equal(t, s.inPage(`fetch("/order/after", {method: "POST"}).then(r => r.status)`), "403")
}

func TestAfterAPauseTheStepHasAFreshBrowser(t *testing.T) {
	s := visit(t)
	must(server.Admin.Pause(ctx, sandbox.ID))
	must(server.Admin.Resume(ctx, sandbox.ID, client.Resumption{}))
	s.connect()
	equal(t, s.do(tabs), "about:blank")
	s.do(`await page.goto("https://shop.test/pricing")`)
}
