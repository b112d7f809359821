const WebSocket = require("ws");

const socket = new WebSocket(process.argv[2]);
socket.on("open", () => socket.send("ping"));
socket.on("message", (message) => console.log(String(message)));
socket.on("unexpected-response", (request, response) => {
  console.log("refused", response.statusCode);
  request.destroy();
});
