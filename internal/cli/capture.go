package cli

import (
	"sync"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

const maxCaptured = 16 << 20

// capture keeps the start of a stream. A command that was killed may still be writing to it.
type capture struct {
	mu        sync.Mutex
	kept      []byte
	truncated bool
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	room := min(len(data), maxCaptured-len(c.kept))
	c.kept, c.truncated = append(c.kept, data[:room]...), c.truncated || room < len(data)
	return len(data), nil
}

func (c *capture) text() (text string, truncated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.kept), c.truncated
}

// buffered gives a relayed command the form of the API's buffered answer.
func buffered(result relay.Result, stdout, stderr *capture) client.ExecResult {
	out, outTruncated := stdout.text()
	errOut, errTruncated := stderr.text()
	result.Exit.Denials = append([]client.Denial{}, result.Exit.Denials...)
	return client.ExecResult{
		ID: result.Command.ID, PID: result.Command.PID, Step: result.Command.Step,
		Outcome: client.Outcome{Exit: result.Exit, Stdout: out, Stderr: errOut, Truncated: outTruncated || errTruncated},
	}
}
