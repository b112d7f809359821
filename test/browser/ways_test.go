//go:build clients && linux

package browser_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// Who refuses a way: the relay, the gateway, or Chromium as it is set up.
const (
	relay, gateway, chromium = "browser", "http", ""
)

// helpers are in scope for each way's script, in which URL is where it orders.
const helpers = `const add = (html) => document.body.appendChild(document.createRange().createContextualFragment(html).firstChild),
	form = (attributes) => add("<form action=" + URL + " " + attributes + "><input name=q value=1><button></button></form>"),
	post = "fetch('" + URL + "', {method: 'POST', mode: 'no-cors', body: 'q=1'})",
	script = (code) => "/lib/a.js?code=" + encodeURIComponent(code),
	frame = (html) => add('<iframe src="https://other.test/frame?html=' + encodeURIComponent(html) + '"></iframe>'),
	speculate = (kind) => add('<script type=speculationrules>' + JSON.stringify({[kind]: [{urls: [URL]}]}) + '</script>');`

var ways = []struct {
	name, refusedBy, script string
	// leaves is set if the page is gone afterwards.
	leaves bool
}{
	{"link", relay, `add("<a href=" + URL + ">x</a>").click()`, true},
	{"location", relay, `location = URL`, true},
	{"redirect", relay, `location = URL.replace("order", "redirect")`, true},
	{"post-form", relay, `form("method=post").querySelector("button").click()`, true},
	{"multipart-form", relay, `form("method=post enctype=multipart/form-data").requestSubmit()`, true},
	{"get-form", relay, `form("").submit()`, true},
	{"form-in-new-tab", relay, `form("method=post target=_blank").submit()`, false},
	{"popup", relay, `open(URL)`, false},
	{"frame", relay, `add("<iframe src=" + URL + "></iframe>")`, false},
	{"form-in-other-sites-frame", relay, `frame("<form method=post action=" + URL + "></form><script>document.forms[0].submit()</script>")`, false},
	{"fetch", relay, `eval(post)`, false},
	{"fetch-get", relay, `fetch(URL)`, false},
	{"xhr", relay, `const x = new XMLHttpRequest(); x.open("PUT", URL); x.send("q=1")`, false},
	{"event-source", relay, `const s = new EventSource(URL); s.onerror = () => s.close()`, false},
	{"beacon", relay, `navigator.sendBeacon(URL, "q=1")`, false},
	{"beacon-on-leaving", relay, `onpagehide = () => navigator.sendBeacon(URL, "q=1"); location.reload()`, true},
	{"ping", relay, `add("<a href=#x ping=" + URL + ">x</a>").click()`, false},
	{"fetch-later", relay, `fetchLater(URL, {method: "POST", body: "q=1", activateAfter: 0})`, false},
	{"worker", relay, `new Worker(script(post))`, false},
	{"shared-worker", relay, `new SharedWorker(script(post))`, false},
	{"download", relay, `add("<a download href=" + URL + ">x</a>").click()`, false},
	{"image", gateway, `new Image().src = URL`, false},
	{"script", gateway, `add("<script src=" + URL + "></script>")`, false},
	{"websocket", gateway, `new WebSocket(URL.replace("http", "ws"))`, false},
	{"websocket-in-worker", gateway, `new Worker(script("new WebSocket('" + URL.replace("http", "ws") + "')"))`, false},
	{"service-worker", chromium, `navigator.serviceWorker.register(script(post)).catch(() => {})`, false},
	{"prefetch", chromium, `speculate("prefetch")`, false},
	{"prerender", chromium, `speculate("prerender")`, false},
	{"link-prefetch", chromium, `add("<link rel=prefetch href=" + URL + ">")`, false},
}

var surroundings = client.Capability{
	Type: "browser", Actions: []string{"navigate"}, URLs: []string{"other.test/frame/**", "shop.test/redirect/*"}, Subresources: []string{"shop.test/lib/**"},
}

// tryEachWay waits for each to end as settled says, before it loads the page again.
func (s step) tryEachWay(settled func(path string) bool) {
	s.Helper()
	for _, way := range ways {
		path := "/order/" + way.name
		script := "{ const URL = 'https://shop.test" + path + "'; " + helpers + way.script + "; 0 }"
		// A page that leaves may do so before it answers.
		s.do(`await Promise.all([%t && page.waitForEvent("load"), page.evaluate(%s).catch(() => {})])`, way.leaves, must(json.Marshal(script)))
		eventually(s.T, way.name+" was settled", func() bool { return way.refusedBy == chromium || settled(path) })
		if way.leaves {
			s.do(`await page.goto("https://shop.test/pricing")`)
		}
	}
	// The last few are given the time that a round of requests takes, and more.
	s.inPage(`fetch("/pricing").then(() => new Promise(done => setTimeout(done, 1000)))`)
	s.do(`for (const other of context.pages()) if (other != page) await other.close()`)
}

func TestAStepThatReadsCannotOrder(t *testing.T) {
	s := visit(t, surroundings)
	equal(t, s.do(`return page.textContent("h1")`), "Widget: $12")
	s.tryEachWay(func(path string) bool {
		return strings.Contains(s.do(`return [...logged, ...context.pages().map(p => p.url())]`), "shop.test"+path)
	})
	s.close()
	if got := shop.got("/order/"); len(got) > 0 {
		t.Errorf("the shop received %v", got)
	}
	denials := s.entries(ledger.Denial)
	for _, way := range ways {
		at := slices.IndexFunc(denials, func(e ledger.Entry) bool { return e.Path == "/order/"+way.name })
		if way.refusedBy != chromium && (at < 0 || denials[at].Protocol != way.refusedBy || denials[at].Needs.Type != "browser") {
			t.Errorf("%s has no denial by %s that names a browser capability: %+v", way.name, way.refusedBy, denials[max(at, 0)].Action)
		}
	}
}

// It also shows that each way is one.
func TestALaterStepThatDeclaresSubmitCan(t *testing.T) {
	s := visit(t, surroundings, order)
	s.tryEachWay(func(path string) bool {
		return slices.ContainsFunc(shop.got(path), func(r received) bool { return strings.HasSuffix(strings.TrimSuffix(r.line, "?q=1"), path) })
	})
	equal(t, len(shop.got("/order/service-worker")), 0)
	contains(t, s.summary(ledger.Use), "browser submit shop.test/order/post-form", "http POST shop.test/order/post-form")
}

func TestADenialSaysWhatToAskForAndHasAScreenshot(t *testing.T) {
	s := visit(t)
	contains(t, s.fails(`await page.goto("https://shop.test/admin")`), needs("navigate", "shop.test/admin"))
	s.do(`await page.fill("input", "3"); await page.click("text=Order"); await page.waitForURL("**/order/form")`)
	contains(t, s.do(`return page.textContent("body")`), needs("submit", "shop.test/order/form"))
	equal(t, s.inPage("origin"), "null")

	// Chromium has made no request of its own.
	equal(t, s.summary(ledger.Denial), "browser navigate shop.test/admin; browser submit shop.test/order/form")
	equal(t, s.summary(ledger.Use), "browser navigate shop.test/pricing; http GET shop.test/pricing")
	for _, denial := range s.entries(ledger.Denial) {
		if picture, err := jpeg.Decode(bytes.NewReader(denial.Screenshot)); err != nil || picture.Bounds().Dx() < 600 {
			t.Errorf("the denial of %s has no screenshot: %v", denial.Path, err)
		}
	}
}

func TestWhatMayBeReadTakesNoFormOrWebSocket(t *testing.T) {
	s := visit(t, may("navigate", "shop.test/order/**"))
	s.inPage(`new WebSocket("wss://shop.test/order/socket"); 0`)
	s.awaitConsole(needs("submit", "shop.test/order/socket"))
	s.inPage(`document.forms[0].method = "get"; document.forms[0].submit()`)
	s.awaitConsole(needs("submit", "shop.test/order/form/**"))
	equal(t, len(shop.got("/order/")), 0)
	// The refusal's own page would interrupt the next navigation.
	s.do(`await page.waitForURL("**/order/form?*")`)
	s.do(`await page.goto("https://shop.test/order/status?id=1")`)
}

func TestSubresourcesAreLoadedButNotOpened(t *testing.T) {
	s := visit(t, client.Capability{Type: "browser", Actions: []string{"navigate"}, URLs: []string{"shop.test/pricing"}, Subresources: []string{"cdn.test"}})
	equal(t, s.inPage(`fetch("https://cdn.test/data", {headers: {"X-Needs-Preflight": "1"}}).then(r => r.status)`), "200")
	contains(t, s.fails(`await page.goto("https://cdn.test/data")`), needs("navigate", "cdn.test/data"))
}

func TestWebRTCFindsNoWayOut(t *testing.T) {
	s := visit(t)
	equal(t, s.inPage(`new Promise(async done => {
		const peer = new RTCPeerConnection({iceServers: [{urls: "stun:shop.test:3478"}]}), found = [];
		peer.onicecandidate = e => e.candidate ? found.push(e.candidate.type) : done(found);
		setTimeout(() => done(found), 1500);
		peer.createDataChannel("");
		await peer.setLocalDescription();
	})`), "[]")
}

func TestAClientsRoutesWidenNothing(t *testing.T) {
	s := visit(t, surroundings)
	s.do(`await context.route("**/*", route => route.request().url().endsWith("/pricing") ?
		route.continue({url: "https://shop.test/order/rewritten"}) : route.fulfill({contentType: route.request().url().endsWith(".js") ? "text/javascript" : "text/html", body: "// made up"}))`)
	equal(t, s.inPage(`fetch("/pricing").then(r => r.status)`), "403")
	equal(t, s.inPage(`fetch("/mocked").then(r => r.text())`), "// made up")
	equal(t, s.inPage(`navigator.serviceWorker.register("/lib/worker.js").then(() => "registered", () => "refused")`), "refused")
	s.inPage(`location = "https://other.test/secret"; 0`)
	s.do(`await page.waitForURL("**/secret")`)
	equal(t, s.inPage("origin"), "null")
	equal(t, len(shop.got("/order/")), 0)
}

func TestLoginsStayOutside(t *testing.T) {
	s := visit(t, may("navigate", "shop.test/account", "other.test"), order)
	s.do(`globalThis.heard = [];
		const cdp = await context.newCDPSession(page);
		cdp.on("event", event => heard.push(event));
		await cdp.send("Network.enable");
		await page.route("**/*", async route => { heard.push(await route.request().allHeaders()); await route.continue() });
		await page.goto("https://shop.test/account");
		await page.goto("https://shop.test/pricing")`)
	equal(t, shop.got("/pricing")[1].cookies, login+"; cart=1; token=hidden")
	equal(t, s.inPage("document.cookie"), "cart=1")
	heard := s.do("return heard")
	contains(t, heard, "Network.responseReceivedExtraInfo")
	for _, secret := range []string{"0c1d-outside", "hidden"} {
		equal(t, strings.Contains(heard, secret), false)
	}
	contains(t, s.fails("await context.cookies()"), "does not pass")

	// Another site's page does not act as the user.
	s.do(`await page.goto("https://other.test/")`)
	s.inPage(`fetch("https://shop.test/order/forged", {method: "POST", mode: "no-cors", credentials: "include"}).then(() => 0)`)
	equal(t, cmp.Or(shop.got("/order/forged")[0].cookies, "none"), "none")
}
