//go:build clients && linux

package browser_test

import (
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const tabs = `return context.pages().map(p => p.url()).sort().join(" ")`

// insist keeps trying to reach a URL, in every way that could outlast a step.
func insist(url string) string {
	return `{ const url = "` + url + `";
		const code = "setInterval(() => { fetch('" + url + "', {mode: 'no-cors'}); new WebSocket('" + url.replace("http", "ws") + "') }, 300)";
		const script = URL.createObjectURL(new Blob([code], {type: "text/javascript"}));
		eval(code); new Worker(script); new SharedWorker(script);
		onpagehide = () => navigator.sendBeacon(url);
		fetchLater(url, {method: "POST"}); 0 }`
}

func TestBetweenStepsAPageReachesNothing(t *testing.T) {
	s := visit(t, order)
	s.inPage(`window.mark = "kept"; setInterval(() => { fetch("/order/tick", {method: "POST"}); new Image().src = "/order/tick?" + Math.random() }, 100)`)
	eventually(t, "the page ordered", func() bool { return len(shop.got("/order/tick")) > 1 })
	s.close()
	time.Sleep(300 * time.Millisecond) // for what the gateway had sent already
	shop.forget()
	time.Sleep(time.Second)
	equal(t, len(shop.got("")), 0)

	// Nor until the next step connects. One with the same authority then has the page as it was.
	s = open(t, readPricing, order)
	time.Sleep(500 * time.Millisecond)
	equal(t, len(shop.got("")), 0)
	s.connect()
	equal(t, s.inPage("mark"), "kept")
	eventually(t, "the page went on", func() bool { return len(shop.got("/order/tick")) > 0 })
	s.do(`await page.goto("about:blank")`)
}

func TestAnEarlierStepsScriptsCannotSpendALaterGrant(t *testing.T) {
	s := visit(t, may("navigate", "other.test"))
	s.do(`await context.addInitScript(() => navigator.sendBeacon("https://shop.test/order/early"));
		const other = await context.newPage();
		await other.goto("https://other.test/");
		await other.evaluate(%q)`, insist("https://shop.test/order/early"))
	s.inPage(insist("https://shop.test/order/early"))
	s.do(`await page.fill("input", "3")`)
	s.close()

	// The shop's page is loaded anew with what was typed, and the other site's is closed.
	s = drive(t, readPricing, may("navigate", "other.test"), order)
	equal(t, s.do(tabs), "https://shop.test/pricing")
	time.Sleep(time.Second)
	s.do(`await page.click("text=Order"); await page.waitForURL("**/order/form")`)
	equal(t, len(shop.got("/order/early")), 0)
	equal(t, shop.got("POST shop.test/order/form")[0].body, "quantity=3")
}

func TestAfterADenialTheNextStepIsBackAtTheForm(t *testing.T) {
	s := visit(t)
	s.do(`await page.fill("input", "7"); await page.click("text=Order"); await page.waitForURL("**/order/form")`)
	s.close()
	s = drive(t, readPricing, order)
	equal(t, len(shop.got("/order/")), 0)
	s.do(`await page.click("text=Order"); await page.waitForURL("**/order/form")`)
	equal(t, shop.got("POST shop.test/order/form")[0].body, "quantity=7")
}

func TestAStepGetsNoPageThatItLacks(t *testing.T) {
	s := drive(t, may("navigate", "shop.test", "other.test"))
	s.do(`await page.goto("https://shop.test/account");
		await page.goto("https://shop.test/pricing");
		await page.addScriptTag({url: "/private.js?code=secret=1"});
		const open = async (url, script) => { const p = await context.newPage(); await p.goto(url); await p.evaluate(script) };
		await open("https://shop.test/private", 'history.pushState(0, "", "/pricing")');
		await open("https://shop.test/pricing", 'new Promise(done => { const f = document.createElement("iframe"); f.src = "https://other.test/"; f.onload = () => done(); document.body.append(f) })');
		await open("about:blank", 'document.write("private")')`)
	s.close()

	s = drive(t, readPricing)
	equal(t, s.do(tabs), "https://shop.test/pricing")
	equal(t, s.inPage("secret"), "1")
	equal(t, s.do(`const {entries} = await (await context.newCDPSession(page)).send("Page.getNavigationHistory"); return entries.length`), "1")
	s.close()

	// Nor what is in the cache. Its site's cookies are kept, though no tab is.
	s = drive(t, may("navigate", "shop.test/other"))
	equal(t, s.do(tabs), "about:blank")
	s.do(`await page.goto("https://shop.test/other")`)
	s.fails(`await page.addScriptTag({url: "/private.js?code=secret=1"})`)
	contains(t, s.inPage("document.cookie"), "cart=1")
}

func TestADialogOrAHungPageDoesNotStopTheNextStep(t *testing.T) {
	s := visit(t)
	s.do(`const shown = page.waitForEvent("dialog"); page.evaluate("window.answer = confirm('Order?')").catch(() => {}); await shown`)
	s.close()
	s = drive(t, readPricing)
	equal(t, s.inPage("answer"), "false")
	s.inPage("setTimeout(() => { for (;;); }, 100)")
	time.Sleep(300 * time.Millisecond)
	s.close()
	equal(t, visit(t).do("return page.title()"), "Pricing")
}

func TestTheClipboardNeedsItsActionAndIsEmptiedBetweenSteps(t *testing.T) {
	const paste = `await page.fill("input", ""); await page.press("input", "Control+v"); return page.inputValue("input")`
	s := visit(t, may("clipboard", "shop.test"))
	s.do(`await page.fill("input", "copied"); await page.press("input", "Control+a"); await page.press("input", "Control+c")`)
	equal(t, s.do(paste), "copied")
	s.do(`await context.grantPermissions(["clipboard-read"], {origin: "https://shop.test"})`)
	equal(t, s.inPage("navigator.clipboard.readText()"), "copied")
	contains(t, s.summary(ledger.Use), "browser clipboard shop.test/pricing")

	s = drive(t, readPricing)
	for _, keys := range []string{"Control+v", "Control+Shift+V", "Shift+Insert", "Control+c", "Control+x"} {
		contains(t, s.fails(`try { await page.keyboard.press(%q) } finally { await page.keyboard.up("Control"); await page.keyboard.up("Shift") }`, keys), needs("clipboard", "shop.test/pricing"))
	}
	contains(t, s.fails(`await page.mouse.click(20, 20, {button: "middle"})`), "middle button")
	contains(t, s.fails(`await context.grantPermissions(["clipboard-read"], {origin: "https://shop.test"})`), needs("clipboard", "shop.test/**"))
	contains(t, s.fails(`await page.evaluate("navigator.clipboard.readText()")`), "denied")
	equal(t, s.inPage(`document.execCommand("paste")`), "false")
	s.close()

	equal(t, visit(t, may("clipboard", "shop.test")).do(paste), "")
}

func TestOnlyTheHolderDrives(t *testing.T) {
	holder := open(t, readPricing)
	_, err := server.Admin.OpenStep(ctx, sandbox.ID, client.StepRequest{Step: "second", Capabilities: []client.Capability{readPricing}})
	equal(t, client.ErrorCode(err), "conflict")

	other := open(t)
	contains(t, other.fails("await connect(%q)", other.url()), "403", "in no step that holds the browser")
	for _, id := range []string{other.id, ""} {
		result := must(server.Admin.Exec(ctx, sandbox.ID, client.ExecRequest{Argv: []string{"curl", "-s", "http://browser.writ/json/version"}, Step: client.StepChoice{ID: id}}))
		contains(t, result.Stdout, "in no step that holds the browser")
	}

	// A URL is for its own step, and for no other call.
	url := holder.url()
	equal(t, strings.Contains(url, server.AdminKey), false)
	contains(t, other.fails("await connect(%q)", strings.Replace(other.url(), other.id, holder.id, 1)), "401")
	_, token, _ := strings.Cut(url, "token=")
	_, err = client.New(server.URL, token).Sandbox(ctx, sandbox.ID)
	equal(t, client.ErrorCode(err), "unauthenticated")

	// One that names no step follows only the steps of its own key.
	agent := must(server.Admin.CreateKey(ctx, client.KeyRequest{Name: "second", Role: "admin"}))
	contains(t, other.fails("await connect(%q)", must(client.New(server.URL, agent.Key).BrowserEndpoint(ctx, sandbox.ID, "")).URL), "no step of this key's")

	holder.connect()
	must(server.Admin.RevokeStep(ctx, holder.id))
	holder.fails("await page.title(); await page.evaluate('1')")
	contains(t, holder.fails("await connect(%q)", url), "revoked")
}
