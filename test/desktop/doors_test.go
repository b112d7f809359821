//go:build clients && linux

package desktop_test

import (
	"bytes"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writ-sandbox/writ/client"
)

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	c := exec.CommandContext(t.Context(), program, args...)
	c.Env, c.Stderr = []string{"WRIT_URL=" + server.URL, "WRIT_KEY=" + server.AdminKey, "PYTHONPATH=../../python/src", "PYTHONDONTWRITEBYTECODE=1"}, t.Output()
	return c
}

func TestTheDoors(t *testing.T) {
	d := newDesk(t)
	t.Run("Python, with every action of both SDKs", func(t *testing.T) {
		must(t, command(t, os.Getenv("WRIT_TEST_PYTHON"), "sdks.py", d.ID).Run())
	})
	t.Run("MCP", func(t *testing.T) {
		var said strings.Builder
		transport := &mcp.CommandTransport{Command: command(t, filepath.Join(server.Bin, "writ"), "mcp", "--sandbox", d.ID), TerminateDuration: patience}
		transport.Command.Stderr = &said
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		must(t, err)
		defer session.Close()
		call := func(allow string) *mcp.CallToolResult {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "desktop", Arguments: map[string]any{
				"allow": []string{allow}, "actions": []any{map[string]any{"type": "move", "x": 300, "y": 250}, map[string]any{"action": "screenshot"}},
			}})
			must(t, err)
			return result
		}
		if denied := call("desktop screenshot red"); !denied.IsError || !strings.Contains(denied.Content[0].(*mcp.TextContent).Text, `"needs":["desktop pointer red"]`) {
			t.Fatalf("got %+v", denied.Content[0])
		}
		granted := call("desktop pointer,screenshot red")
		if granted.IsError {
			t.Fatalf("got %+v", granted.Content[0])
		}
		picture, err := png.Decode(bytes.NewReader(granted.Content[1].(*mcp.ImageContent).Data))
		must(t, err)
		equal(t, "red", extent(picture, red).Dx(), 400)
		must(t, session.Close())
		equal(t, said.String(), strings.Contains(said.String(), "desktop launch green") && !strings.Contains(said.String(), "mcp launch"), true)
	})
	t.Run("only the holder's processes, from inside", func(t *testing.T) {
		holder, other := d.step(t, "pointer red"), d.step(t)
		for step, wanted := range map[string]string{holder.id: `{"coordinate":[300,250]}`, other.id: "not_granted", "": "not_granted"} {
			result, err := server.Admin.Exec(t.Context(), d.ID, client.ExecRequest{
				Argv: []string{"curl", "-s", "desktop.writ/actions", "-d", `{"action": "cursor_position"}`}, Step: client.StepChoice{ID: step},
			})
			must(t, err)
			equal(t, result.Stdout, strings.Contains(result.Stdout, wanted), true)
		}
		_ = other.fails("not_granted", `{action: cursor_position}`)
	})
	t.Run("what is malformed or too large is refused, and none of it is done", func(t *testing.T) {
		s := d.step(t, "pointer,keyboard,screenshot red")
		before := s.inputOf("red")
		_ = s.fails("invalid_request", `[%s, {action: left_click, coordinate: [1280, 0]}]`, clickRed)
		_ = s.fails("invalid_request", `{"action": "type", "text": "hunter2`)
		_ = s.fails("too_large", `{action: type, text: %s}`, strings.Repeat("x", 1<<20))
		result, err := server.Admin.Exec(t.Context(), d.ID, client.ExecRequest{
			Argv: []string{"sh", "-c", "head -c 300000 /dev/zero | curl -s desktop.writ/actions --data-binary @-"}, Step: client.StepChoice{ID: s.id},
		})
		must(t, err)
		equal(t, result.Stdout, strings.Contains(result.Stdout, "too_large"), true)
		equal(t, "input", s.inputOf("red"), before)
		equal(t, "ledger", summary(s.entries()), "use screenshot red windows; denial request; use screenshot red windows")
	})
}
