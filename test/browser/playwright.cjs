// Runs each line of input, a JSON string, as the body of an async function, and answers with a line.
const { chromium } = require("playwright-core");

globalThis.require = require;
globalThis.connect = async (url) => {
  globalThis.browser = await chromium.connectOverCDP(url, { timeout: 120000 });
  globalThis.context = browser.contexts()[0];
  globalThis.page = context.pages()[0];
  globalThis.logged = [];
  context.on("console", (message) => logged.push(message.text()));
  context.setDefaultTimeout(120000);
};

(async () => {
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const answer = await eval(`(async () => { ${JSON.parse(line)} })()`).then(
      (value) => ({ value: typeof value === "string" ? value : JSON.stringify(value) }),
      (error) => ({ error: error.message }),
    );
    console.log(JSON.stringify(answer));
  }
  process.exit();
})();
