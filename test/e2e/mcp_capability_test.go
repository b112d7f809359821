//go:build linux

package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

func TestAStepCallsOnlyItsMCPTools(t *testing.T) {
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools"}, nil)
	for _, name := range []string{"search", "refund", "publish", "drop"} {
		mcp.AddTool(tools, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "did " + name}}}, nil, nil
		})
	}
	options := &mcp.StreamableHTTPOptions{Stateless: true, DisableLocalhostProtection: true}
	service := newUpstream(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, options).ServeHTTP)
	b := newBox(t, `scope:
  - {type: mcp, host: api.test, tools: [search]}
  - {type: mcp, host: api.test, tools: [refund], args: {amount: {max: 50}}, labels: [money]}
forbid: [{type: mcp, host: api.test, tools: [drop]}]
escalation: [{name: publish, decision: allow, hold: true, within: [{type: mcp, host: api.test, tools: [publish]}]}]
upstreams: {api.test: {origin: "`+service.URL+`"}}
`)
	send := func(step, method, params string) client.ExecResult {
		return b.try(step, fmt.Sprintf(`curl -s https://api.test/mcp -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' `+
			`-d '{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}'`, method, params))
	}
	for tool, code := range map[string]string{"refund": "escalation_required", "drop": "forbidden"} {
		refused(t, errorOf(b.OpenStep(ctx, b.ID, client.StepRequest{Step: "test", Capabilities: []client.Capability{client.MCP("api.test", tool)}})), code)
	}

	step := b.open(client.MCP("api.test", "search"))
	listed := send(step, "tools/list", "{}").Stdout
	for tool, want := range map[string]bool{"search": true, "publish": true, "refund": false, "drop": false} {
		equal(t, strings.Contains(listed, tool), want)
	}
	contains(t, send(step, "tools/call", `{"name":"search"}`).Stdout, "did search")
	equal(t, b.entries(ledger.Use)[1].Tool, "search")
	contains(t, send(step, "tools/call", `{"name":"publish"}`).Stdout, "did publish")
	equal(t, len(b.entries(ledger.RunLabelled)), 0)

	const refund = `{"name":"refund","arguments":{"amount":5}}`
	denial := send(step, "tools/call", refund).Denials[0]
	equal(t, denial.Tool, "refund")
	denial.Needs.Args = map[string]client.Matcher{"amount": {Max: json.Number("5")}}
	contains(t, send(b.open(*denial.Needs), "tools/call", refund).Stdout, "did refund")
	equal(t, len(b.entries(ledger.RunLabelled)), 1)
}
