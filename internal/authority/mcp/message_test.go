package mcp_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/mcp"
)

func TestRead(t *testing.T) {
	const start, fault = `{"jsonrpc":"2.0","id":1,`, "fault"
	const call = start + `"method":"tools/call","params":{"name":"a","arguments":{"region":"eu","note":"us","deep":{"n":5}}}}`
	for _, c := range []struct{ method, header, body, want string }{
		{body: call, want: "tools/call a"},
		{body: start + `"method":"initialize","params":{}}`, want: "initialize"},
		{body: start + `"result":{}}`, want: mcp.Response},
		{body: start + `"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}`, want: "subscriptions/listen"},
		{body: start + `"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a"]}}}`, want: fault},
		{body: "[" + call + "]", want: fault},
		{body: call + call, want: fault},
		{body: "", want: fault},
		{body: `{"method":"ping"}`, want: fault},
		{body: start + `"method":"resources/read"}`, want: fault},
		{body: start + `"method":"stream"}`, want: fault},
		{body: start + `"method":"ping","METHOD":"tools/call"}`, want: fault},
		{body: start + `"Method":"tools/call","result":{}}`, want: fault},
		{body: start + `"method":"ping","query":"drop"}`, want: fault},
		{body: start + `"method":"tools/call","params":["a"]}`, want: fault},
		{body: start + `"method":"tools/call","params":{"name":"a","name":"b"}}`, want: fault},
		{body: start + `"method":"tools/call","params":{"name":"a "}}`, want: fault},
		{body: start + `"method":"tools/call","params":{"name":"a","Arguments":{}}}`, want: fault},
		{body: start + `"method":"tools/call","params":{"name":"a","arguments":"{}"}}`, want: fault},
		{body: call + strings.Repeat(" ", arguments.MaxBodyBytes), want: fault},
		{header: "Mcp-Name: a", body: call, want: "tools/call a"},
		{header: "Mcp-Name: =?base64?YQ==?=", body: call, want: "tools/call a"},
		{header: "Mcp-Name: a|a", body: call, want: fault},
		{header: "Mcp_name: b", body: call, want: fault},
		{header: "Mcp-Method: ping", body: call, want: fault},
		{header: "Mcp-Param-Region: eu", body: call, want: "tools/call a"},
		{header: "Mcp-Param-Count: 5", body: call, want: "tools/call a"},
		{header: "Mcp-Param-Count: 6", body: call, want: fault},
		{header: "Mcp-Param-Region: us", body: call, want: fault},
		{method: "GET", header: "Accept: text/event-stream", want: mcp.OpenStream},
		{method: "GET", header: "Accept: text/event-stream", body: call},
		{method: "GET"},
		{method: "DELETE", header: "Mcp-Session-Id: 1", want: mcp.EndSession},
		{method: "DELETE"},
		{method: "PUT", body: call},
	} {
		name, values, _ := strings.Cut(c.header, ": ")
		m := mcp.Read(cmp.Or(c.method, "POST"), map[string][]string{name: strings.Split(values, "|")},
			arguments.Body{Bytes: []byte(c.body), ContentTypes: []string{"application/json"}})
		got := strings.TrimSpace(m.Method + " " + m.Tool)
		if m.Fault != nil {
			got += fault
		}
		if got != c.want {
			t.Errorf("%.150v: got %q (%v)", c, got, m.Fault)
		}
	}
}
