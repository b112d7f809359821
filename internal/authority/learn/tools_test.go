package learn_test

import (
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
	"github.com/writ-sandbox/writ/internal/authority/learn"
)

func TestToolsAreCutToWhatWasCalled(t *testing.T) {
	run := historytest.Start(t, `scope: [{type: mcp, host: a.test, tools: ["*"], labels: [private]}, {type: mcp, host: b.test, tools: [x]}]`).
		Step("work", "mcp a.test *", "mcp b.test x").
		Use("work", "mcp a.test/mcp *", "mcp a.test/mcp b", "mcp a.test/mcp a", "mcp b.test/mcp *").Deny("work", "mcp b.test/mcp y")
	expect(t, withTerms(draft(t, learn.Options{Used: true, Denials: true}, run).Policy.Scope), "[mcp a.test a,b[private] mcp b.test x[] mcp b.test/mcp y[]]")
}
