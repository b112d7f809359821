//go:build clients && linux

package browser_test

import (
	"io"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const (
	downloadTerms = `const begun = page.waitForEvent("download"); await page.click("text=Terms"); return (await (await begun).failure()) ?? "saved"`
	downloadBlob  = `const begun = page.waitForEvent("download");
		await page.evaluate(() => Object.assign(document.createElement("a"), {href: URL.createObjectURL(new Blob(["made"])), download: "../.bashrc"}).click());
		return (await (await begun).failure()) ?? "saved"`
)

// files lists a directory, with each file's content.
func (s step) files(directory string) string {
	var listed []string
	files := server.Admin.Files(sandbox.ID, s.id)
	for _, entry := range must(files.List(ctx, directory)).Items {
		listed = append(listed, strings.TrimPrefix(entry.Path, directory+"/")+"="+string(must(io.ReadAll(must(files.Read(ctx, entry.Path))))))
	}
	return strings.Join(listed, "; ")
}

func TestADownloadNeedsItsActionAndADirectory(t *testing.T) {
	s := visit(t, may("navigate", "shop.test/terms.txt"), client.Write("/work/in"))
	equal(t, s.do(downloadTerms), "canceled")
	s.awaitConsole(needs("download", "shop.test/terms.txt"))
	equal(t, s.do(downloadBlob), "canceled")
	s.awaitConsole(needs("download", "shop.test/pricing"))
	equal(t, s.files("/work/in"), "")
	s.close()

	s = visit(t, may("download", "shop.test/terms.txt", "shop.test/pricing"), client.Read("/work/in"))
	equal(t, s.do(downloadTerms), "canceled")
	s.awaitConsole(`{"type":"fs","mount":"/work/downloads","mode":"write"}`)
	equal(t, s.files("/work/in"), "")
	s.close()

	s = visit(t, may("download", "shop.test/terms.txt", "shop.test/pricing"), client.Write("/work/in"))
	equal(t, s.do(downloadTerms), "saved")
	equal(t, s.do(downloadBlob), "saved")
	s.do(`page = await (await browser.newContext()).newPage(); await page.goto("https://shop.test/pricing")`)
	equal(t, s.do(downloadTerms), "saved")
	equal(t, s.files("/work/in"), "_.bashrc=made; terms (1).txt=No refunds; terms.txt=No refunds")
	contains(t, s.summary(ledger.Use), "browser download shop.test/terms.txt")
}

func TestAnUploadNeedsItsActionAndAFileThatTheStepCanRead(t *testing.T) {
	const (
		send   = `await page.click("text=Send"); await page.waitForURL("**/order/file"); return page.textContent("body")`
		byPath = `const cdp = await context.newCDPSession(page), {result} = await cdp.send("Runtime.evaluate", {expression: "document.forms[1].file"});
			await cdp.send("DOM.setFileInputFiles", {objectId: result.objectId, files: [%q]})`
	)
	s := visit(t, order, client.Write("/work/out"))
	for _, name := range []string{"/work/out/shared/report", "/work/out/private"} {
		must(server.Admin.Files(sandbox.ID, s.id).Write(ctx, name, strings.NewReader("figures"), 0o644))
	}
	contains(t, s.fails(byPath, "/work/out/private"), `"actions":["upload"]`)
	equal(t, s.inPage(`fetch("/order/large", {method: "POST", body: "x".repeat(65537)}).then(r => r.status)`), "403")
	s.do(`await page.setInputFiles("[type=file]", {name: "made.txt", mimeType: "text/plain", buffer: Buffer.from("by script")})`)
	contains(t, s.do(send), needs("upload", "shop.test/order/file"))
	equal(t, len(shop.got("/order/")), 0)
	s.do(`await page.goto("https://shop.test/pricing")`)
	contains(t, s.do(send), "This is shop.test/order/file") // with no file chosen it is only a form
	s.close()

	s = visit(t, may("upload", "shop.test/order/file"), client.Read("/work/out/shared"))
	contains(t, s.fails(byPath, "/work/out/private"), `{"type":"fs","mount":"/work/out/private","mode":"read"}`)
	s.fails(byPath, "/tmp/profile/Local State") // the browser's own
	s.do(byPath, "/work/out/shared/report")
	s.do(send)
	contains(t, shop.got("/order/file")[0].body, `filename="report"`, "figures")
}
