//go:build linux

// Package console_test reads a run through the Go client, as the console does from a browser. The browser's tests are in ./run.
package console_test

import (
	"os"
	"testing"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheClientReviewsARun(t *testing.T) {
	dir := must(os.MkdirTemp("", "writ-console-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	server := testbed.NewServer(testbed.Binaries(t), dir)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() })
	c, ctx := server.Admin, t.Context()
	sandbox := must(c.CreateSandbox(ctx, client.SandboxRequest{Policy: "default"}))
	step := must(c.OpenStep(ctx, sandbox.ID, client.StepRequest{Step: "write", Capabilities: []client.Capability{client.Write("/work")}}))

	text := must(c.PolicyText(ctx, "default"))
	check := must(c.CheckPolicy(ctx, client.PolicyCheckRequest{Policy: text.Text, Allow: []string{"GET a.test"}}))
	_, noScreenshot := c.Screenshot(ctx, sandbox.Run, 1)
	for what, holds := range map[string]bool{
		"timeline":     must(c.Timeline(ctx, sandbox.Run, client.Selection{Offset: new(0), Limit: 1})).Steps[0].ID == step.ID,
		"entries":      must(c.Entries(ctx, sandbox.Run, step.ID, client.Selection{Only: "decisions"})).Items[0].StepName == "write",
		"screenshot":   client.ErrorCode(noScreenshot) == "not_found",
		"verification": must(c.Verification(ctx, sandbox.Run)).Intact,
		"moment":       must(c.Moment(ctx, sandbox.Run, "step:1")).Steps[0].Capabilities[0].Mount == "/work",
		"replay":       must(c.Replay(ctx, sandbox.Run, []byte("version: 1"))).Differences.Total > 0,
		"context":      must(c.StepContext(ctx, step.ID)).Run.ID == sandbox.Run,
		"executions":   must(c.Executions(ctx, sandbox.ID)).Items[0].Worker == "local",
		"check":        check.Hash == text.Hash && check.Explanation.Code == "escalation_required",
		"runs":         len(must(c.SearchRuns(ctx, "default", client.Page{})).Items) == 1,
		"sandboxes":    len(must(c.SearchSandboxes(ctx, "local", "running", client.Page{})).Items) == 1,
	} {
		if !holds {
			t.Error(what, "is not as it should be")
		}
	}
}
