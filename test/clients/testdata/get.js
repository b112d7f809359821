const https = require("https");

https.get("https://api.test/public/https", async (response) => {
  let body = "";
  for await (const chunk of response) body += chunk;
  console.log("https", response.statusCode, body);

  const fetched = await fetch("https://api.test/public/fetch");
  console.log("fetch", fetched.status, await fetched.text());
  console.log("admin", (await fetch("https://api.test/admin")).status);
});
