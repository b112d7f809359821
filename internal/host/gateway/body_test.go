package gateway

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/capability"
)

const smallRefunds = `POST api.test/r json={"/n":{"max":5}}`

func TestCheckedBodyPassesUnchanged(t *testing.T) {
	w := apiWorld(t, smallRefunds)
	const body = ` { "n": 5.0 }`
	for _, protocol := range bothVersions {
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			r := w.newRequest("POST", "https://api.test/r", reader)
			r.Header.Set("Content-Type", "application/json")
			equal(t, "body", w.wantUse(readAnswer(w.client(protocol).Do(r))).body, body)
		}
	}
	got := w.wantUse(w.sendToAPI(chunked(body, "T: a\r\nX-Http-Method: DELETE\r\n", asJSON, "Trailer: T")))
	equal(t, "announced trailer", got.Trailer.Get("T"), "a")
	equal(t, "trailers", len(got.Trailer), 1)
	eventually(t, "nothing buffered", func() bool { return w.bufferedBytes.Load() == 0 })
}

func TestBodyThatCannotBeCheckedIsRefused(t *testing.T) {
	w := apiWorld(t, smallRefunds)
	w.wantDenial(w.sendToAPI(post("/r", `{"n":6}`, asJSON)), capability.CodeNotGranted)
	for _, text := range []string{
		post("/r", `{"n":6,"n":1}`, asJSON),
		post("/r", `{"n":1}`, asJSON, "Content_Type: text/xml"),
		post("/r", `{"n":1}`, "Content_Type: application/json"),
		post("/r", `{"n":1}`, asJSON, "Connection: content-type"),
		post("/r", `{"n":1}`, asJSON, "Content-Encoding: identity"),
		head("POST /r", "api.test", asJSON, "Content-Length: 1048577"),
		chunked(`{"n":1}`+strings.Repeat(" ", arguments.MaxBodyBytes), "", asJSON),
	} {
		w.wantDenial(w.sendToAPI(text), capability.CodeAmbiguous)
	}
	w.open(`GET api.test/ws json={}`)
	w.wantDenial(w.sendToAPI(head("GET /ws", "api.test", "Connection: upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a")), capability.CodeAmbiguous)
}

func TestForbidReadsTheBody(t *testing.T) {
	w := apiWorld(t, everything)
	w.Open(theStep, capability.Authority{Allow: capabilities(everything), Forbid: capabilities(smallRefunds)}, apiUpstreams())
	w.wantUse(w.sendToAPI(post("/r", `{"n":6}`, asJSON)))
	w.wantDenial(w.sendToAPI(post("/r", `{"n":5}`, asJSON)), capability.CodeForbidden)
}

func TestBufferedBodiesAreBounded(t *testing.T) {
	w := apiWorld(t, smallRefunds)
	w.bufferedBytes.Store(MaxBufferedBytes)
	w.wantProblem(w.sendToAPI(post("/r", `{"n":1}`, asJSON)), http.StatusTooManyRequests, CodeLimitExceeded)
}
