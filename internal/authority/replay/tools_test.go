package replay_test

import (
	"fmt"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/history/historytest"
)

func TestReplayOfToolCalls(t *testing.T) {
	holding := func(fields string) string { return "standing: [{type: mcp, host: a.test, " + fields + "}]" }
	run := historytest.Start(t, holding("tools: [a]")).Use("", "mcp a.test/mcp *", "mcp a.test/mcp a").Deny("", "mcp a.test/mcp b")
	for fields, want := range map[string]string{
		"tools: [a]":                 "[]",
		"tools: [b]":                 "[#4 1x mcp a.test/mcp a: allowed -> denied #5 1x mcp a.test/mcp b: denied -> allowed]",
		"tools: [a], args: {n: any}": "[#4 1x mcp a.test/mcp a: allowed -> unclear]",
	} {
		if _, got := play(t, run, holding(fields)); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", fields, got, want)
		}
	}
}
