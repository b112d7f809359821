package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

func TestTheOfficialMCPClientAndServer(t *testing.T) {
	for name, options := range map[string]sdk.StreamableHTTPOptions{"events": {}, "json": {JSONResponse: true}, "stateless": {Stateless: true}} {
		t.Run(name, func(t *testing.T) {
			var called journal[string]
			server := sdk.NewServer(&sdk.Implementation{Name: "server"}, nil)
			for _, tool := range []string{"drop", "refund", "search"} {
				sdk.AddTool(server, &sdk.Tool{Name: tool}, func(context.Context, *sdk.CallToolRequest, map[string]any) (*sdk.CallToolResult, any, error) {
					called.add(tool)
					return &sdk.CallToolResult{}, nil, nil
				})
			}
			options.DisableLocalhostProtection = true
			w := newWorld(t)
			w.serveTLS(443, "api.test", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &options).ServeHTTP)
			w.open("mcp api.test search", `mcp api.test refund args={"amount":{"max":50}}`)
			transport := &sdk.StreamableClientTransport{Endpoint: "https://api.test/mcp", HTTPClient: w.client("h2")}
			session := must(sdk.NewClient(&sdk.Implementation{Name: "client"}, nil).Connect(t.Context(), transport, nil))

			var listed []string
			for _, tool := range must(session.ListTools(t.Context(), nil)).Tools {
				listed = append(listed, tool.Name)
			}
			equal(t, "listed", fmt.Sprint(listed), "[refund search]")
			call := func(tool string, amount int) string {
				_, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: map[string]int{"amount": amount}})
				return fmt.Sprint(err)
			}
			equal(t, "the advice", strings.Contains(call("drop", 1), `{"type":"mcp","host":"api.test","paths":["/mcp"],"tools":["drop"]}`), true)
			equal(t, "the reason", strings.Contains(call("refund", 51), `"/amount" must be present and match {"max":50}`), true)
			equal(t, "errors after a denial", call("refund", 50)+call("search", 99), "<nil><nil>")
			check(t, session.Close())
			equal(t, "called", fmt.Sprint(called.all()), "[refund search]")

			var recorded []string
			for _, r := range w.records.all() {
				if r.Tool != "" || r.Denied {
					recorded = append(recorded, r.Tool+":"+r.Code)
				}
			}
			equal(t, "recorded", fmt.Sprint(recorded), "[drop:not_granted refund:not_granted refund: search:]")
		})
	}
}

func postJSON(path, body string, headers ...string) string {
	return head("POST "+path, "api.test", append(headers, "Content-Type: application/json", fmt.Sprint("Content-Length: ", len(body)))...) + body
}

func TestMCPSmugglesNothing(t *testing.T) {
	const call = `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"search"}}`
	w := apiWorld(t, "mcp api.test search")
	equal(t, "credential", w.wantUse(w.sendToAPI(postJSON("/mcp", call))).Header.Get("Authorization"), secret)
	withTrailer := head("POST /mcp", "api.test", "Content-Type: application/json", "Transfer-Encoding: chunked", "Trailer: Mcp-Name") +
		fmt.Sprintf("%x\r\n%s\r\n0\r\nMcp-Name: drop\r\n\r\n", len(call), call)
	for text, code := range map[string]string{
		postJSON("/mcp", "["+call+"]"):                           capability.CodeMCPRefused,
		postJSON("/mcp", call, "Mcp-Name: drop"):                 capability.CodeMCPRefused,
		withTrailer:                                              capability.CodeMCPRefused,
		head("POST /mcp", "api.test", "Content-Length: 2000000"): capability.CodeMCPRefused,
		postJSON("/admin", call):                                 capability.CodeNotGranted,
		head("GET /", "api.test"):                                capability.CodeNotGranted,
		head("DELETE /repos/1", "api.test", "Mcp-Session-Id: 1"): capability.CodeNotGranted,
	} {
		w.wantDenial(w.sendToAPI(text), code)
	}
	equal(t, "a page read as a stream", w.sendToAPI(head("GET /", "api.test", "Accept: text/event-stream")).StatusCode, http.StatusBadGateway)
}

func TestAnUngrantedCallIsToldItsTool(t *testing.T) {
	w := apiWorld(t, publicOnly)
	text := postJSON("/v1", `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}`, "Accept: application/json, text/event-stream")
	equal(t, "needs", w.wantDenial(w.sendToAPI(text), capability.CodeNotGranted).Needs.String(), "mcp api.test/v1 a")
}

func TestAResumedStreamIsFiltered(t *testing.T) {
	const list = "id: 1\r\ndata: {\"result\":\r\ndata: {\"tools\":[{\"name\":\"drop\"},{\"name\":\"search\"}]}}\r\n\r\n"
	w := newWorld(t)
	w.serveTLS(443, "api.test", func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(rw, list+": alive\n\n")
		if r.URL.Path == "/mcp/" {
			_, _ = rw.Write(append(slices.Repeat([]byte(":"), MaxFilteredBytes), "\n\n"...))
		}
	})
	w.open("mcp api.test search")
	get := func(path string) (string, error) {
		request := w.newRequest(http.MethodGet, "https://api.test"+path, nil)
		request.Header.Set("Accept", "text/event-stream")
		response, err := w.client("h2").Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	equal(t, "events", must(get("/mcp")), "id: 1\ndata: {\"result\":{\"tools\":[{\"name\":\"search\"}]}}\n\n: alive\n\n")
	if _, err := get("/mcp/"); err == nil {
		t.Error("an event past the limit was kept in memory")
	}
	eventually(t, "memory is given back", func() bool { return w.bufferedBytes.Load() == 0 })
}
