//go:build clients && linux

package browser_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
)

func TestOnePlaywrightMCPWorksAcrossSteps(t *testing.T) {
	command := exec.Command("node", filepath.Join(modules, "@playwright/mcp/cli.js"), "--timeout-action", "60000", "--cdp-timeout", "120000",
		"--cdp-endpoint", must(server.Admin.BrowserEndpoint(ctx, sandbox.ID, "")).URL)
	command.Dir, command.Stderr = t.TempDir(), os.Stderr
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + command.Dir}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx, &mcp.CommandTransport{Command: command}, nil))
	defer session.Close()
	type arguments = map[string]any
	call := func(tool string, with arguments) (text string) {
		for _, content := range must(session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: with})).Content {
			if content, ok := content.(*mcp.TextContent); ok {
				text += content.Text
			}
		}
		return text
	}
	// A reference lasts as long as the connection, so each step takes a snapshot.
	find := func(element string) string {
		snapshot := call("browser_snapshot", arguments{})
		found := regexp.MustCompile(regexp.QuoteMeta(element) + `.*?\[ref=(\w+)\]`).FindStringSubmatch(snapshot)
		if found == nil {
			t.Fatalf("%s is not in %s", element, snapshot)
		}
		return found[1]
	}
	pricing := arguments{"url": "https://shop.test/pricing"}
	contains(t, call("browser_navigate", pricing), "no step of this key's holds the browser")

	s := open(t, readPricing)
	contains(t, call("browser_navigate", pricing), "Page Title: Pricing")
	contains(t, call("browser_navigate", arguments{"url": "https://shop.test/admin"}), needs("navigate", "shop.test/admin"))
	s.close()

	s = open(t, readPricing)
	call("browser_type", arguments{"target": find(`textbox "Quantity"`), "text": "5"})
	call("browser_click", arguments{"target": find(`button "Order"`)})
	contains(t, call("browser_snapshot", arguments{}), "ask for the capability", "shop.test/order/form")
	equal(t, len(shop.got("/order/")), 0)
	s.close()

	open(t, readPricing, order)
	call("browser_click", arguments{"target": find(`button "Order"`)})
	eventually(t, "the order arrived", func() bool { return len(shop.got("POST shop.test/order/form")) == 1 })
	equal(t, shop.got("/order/form")[0].body, "quantity=5")
}

func TestPlaywrightInsideTheSandbox(t *testing.T) {
	const script = `(async () => {
		const browser = await require("/work/playwright/playwright-core").chromium.connectOverCDP("http://browser.writ", {timeout: 120000});
		const page = await browser.newPage({viewport: {width: 800, height: 600}, locale: "en-GB"});
		await page.goto("https://shop.test/pricing");
		const begun = page.waitForEvent("download");
		await page.click("text=Terms");
		await (await begun).saveAs("/work/saved/kept.txt");
		console.log("pdf", (await page.pdf()).length > 0, "screenshot", (await page.screenshot({fullPage: true})).length > 0);
		console.log("page", await page.evaluate(() => fetch("/order/inside", {method: "POST"}).then(r => r.status)));
		console.log("process", (await fetch("https://shop.test/pricing")).status);
		await browser.close();
	})()`
	s := open(t, readPricing, may("download", "shop.test/terms.txt"), client.Write("/work/saved"), client.Write("/work/playwright"))
	archive := exec.Command("tar", "-C", modules, "-c", "playwright-core")
	packed := must(archive.StdoutPipe())
	check(archive.Start())
	must(server.Admin.Files(sandbox.ID, s.id).Write(ctx, "/tmp/playwright.tar", packed, 0o644))
	check(archive.Wait())
	result := must(server.Admin.Exec(ctx, sandbox.ID, client.ExecRequest{
		Argv: []string{"sh", "-c", `tar -C /work/playwright -xf /tmp/playwright.tar && node -e "$0"`, script}, Step: client.StepChoice{ID: s.id}, TimeoutSeconds: 300,
	}))
	equal(t, result.Stdout+result.Stderr, "pdf true screenshot true\npage 403\nprocess 403\n")
	equal(t, s.files("/work/saved"), "kept.txt=No refunds")
	equal(t, len(result.Denials), 2)
}
