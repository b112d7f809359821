//go:build linux

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// terminal runs a program that numbers the lines that it reads, so a lost or repeated line shows, and so does lost memory.
type terminal struct {
	*client.Client
	sandbox, command string
	events           *client.Stream[client.CommandEvent]
	lines            int
}

func openTerminal(c *client.Client, sandbox string) *terminal {
	const program = `stty raw -echo; echo ready; n=0; while read -r line; do n=$((n+1)); echo "$n $line"; done`
	t := &terminal{Client: c, sandbox: sandbox}
	t.events = must(c.ExecStream(ctx, sandbox, client.ExecRequest{Argv: []string{"sh", "-c", program}, Terminal: &client.Terminal{Rows: 24, Cols: 80}, KeepStdin: true}))
	require(t.readLine() == "ready\n", "the terminal did not start")
	return t
}

func (t *terminal) readLine() (line string) {
	for !strings.HasSuffix(line, "\n") {
		event := must(t.events.Next())
		require(event.Exit == nil, "the terminal has ended")
		if event.Started != nil {
			t.command = event.Started.ID
		} else {
			line += string(event.Output.Data)
		}
	}
	return line
}

// typeLine reports whether it came back under the right number.
func (t *terminal) typeLine() bool {
	t.lines++
	check(t.SendInput(ctx, t.sandbox, t.command, fmt.Appendln(nil, "line", t.lines), false))
	return t.readLine() == fmt.Sprintln(t.lines, "line", t.lines)
}

// typeDuring reports whether every line came back, the last of them after act.
func (t *terminal) typeDuring(act func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		act()
	}()
	for t.typeLine() {
		select {
		case <-done:
			return t.typeLine()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return false
}
