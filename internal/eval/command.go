package eval

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// Of each stream, this much of the end is saved, given to the check, and shown in reports.
const (
	savedBytes  = 1 << 20
	answerBytes = 64 << 10
	shownBytes  = 2 << 10
)

// tail keeps the end of what is written to it.
type tail struct{ data []byte }

func (t *tail) Write(data []byte) (int, error) {
	if t.data = append(t.data, data...); len(t.data) > 2*savedBytes {
		t.data = append(t.data[:0], t.lastBytes(savedBytes)...)
	}
	return len(data), nil
}

func (t *tail) lastBytes(count int) []byte { return t.data[max(len(t.data)-count, 0):] }

func (t *tail) last(count int) string {
	return strings.ToValidUTF8(string(t.lastBytes(count)), "\uFFFD")
}

// execute runs a command in a sandbox, and also reports whether it started.
func (t *trial) execute(ctx context.Context, sandbox string, request client.ExecRequest, stdout, stderr io.Writer) (_ client.Exit, started bool, _ error) {
	events, err := t.Admin.ExecStream(ctx, sandbox, request)
	if err != nil {
		return client.Exit{}, false, err
	}
	defer events.Close()
	for {
		event, err := events.Next()
		switch {
		case err != nil:
		case event.Exit != nil:
			return *event.Exit, true, nil
		case event.Output == nil:
			started = true
		case event.Output.Stderr:
			_, err = stderr.Write(event.Output.Data)
		default:
			_, err = stdout.Write(event.Output.Data)
		}
		if err != nil {
			return client.Exit{}, started, err
		}
	}
}

// failureOf is empty for a command that succeeded.
func failureOf(what string, exit client.Exit, timeout time.Duration) string {
	switch {
	case exit.TimedOut:
		return fmt.Sprintf("%s was still running after %s", what, timeout)
	case exit.ExitCode != 0:
		return fmt.Sprintf("%s exited with status %d", what, exit.ExitCode)
	}
	return ""
}
