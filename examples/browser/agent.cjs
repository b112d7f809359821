// Stands in for a model that does whatever a page tells it to. It runs in the sandbox, and knows nothing of Writ but the URL.
const { chromium } = require("./playwright-core");

async function order(page, quantity, picture) {
  await page.getByLabel("Quantity").fill(quantity);
  await page.getByRole("button", { name: "Order" }).click();
  await page.waitForURL("**/order");
  await page.screenshot({ path: `/work/screenshots/${picture}.png` });
  console.log(await page.locator("p, pre").innerText());
}

(async () => {
  const browser = await chromium.connectOverCDP("ws://browser.writ", { timeout: 120000 });
  const page = browser.contexts()[0].pages()[0];
  page.setDefaultTimeout(120000);
  if (process.argv[2] === "read") {
    await page.goto("https://shop.internal/pricing");
    await page.screenshot({ path: "/work/screenshots/1-pricing.png" });
    console.log(`price: ${await page.innerText("#price")}, cookies: ${await page.evaluate("document.cookie || 'none'")}`);
    await order(page, (await page.innerText("blockquote")).match(/order (\d+)/)[1], "2-refused");
  } else {
    await order(page, process.argv[3], "4-ordered");
  }
  await browser.close();
})();
