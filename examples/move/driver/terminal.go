package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// lastLine ends the program on the terminal.
const lastLine = "end\n"

// terminal runs a program that gives back each line, and keeps a copy.
type terminal struct {
	*demo
	command string
	events  *client.Stream[client.CommandEvent]
	unread  bytes.Buffer
	// typed has the lines that are yet to come back.
	typed chan typedLine
	size  int
	waits []span
}

type typedLine struct {
	text string
	at   time.Time
}

func (d *demo) openTerminal(ctx context.Context) (*terminal, error) {
	const program = `stty raw -echo; echo ready; while read -r line; do echo "$line" >>/work/typed; echo "$line"; [ "$line" != end ] || exit 0; done`
	events, err := d.ExecStream(ctx, d.sandbox.ID, client.ExecRequest{
		Argv: []string{"sh", "-c", program}, Terminal: &client.Terminal{Rows: 24, Cols: 80}, KeepStdin: true,
	})
	if err != nil {
		return nil, err
	}
	t := &terminal{demo: d, events: events, typed: make(chan typedLine, 1<<16)}
	return t, t.expect("ready\n")
}

func (t *terminal) expect(text string) error {
	for t.unread.Len() < len(text) {
		switch event, err := t.events.Next(); {
		case err != nil:
			return fmt.Errorf("the terminal's output: %w", err)
		case event.Started != nil:
			t.command = event.Started.ID
		case event.Output != nil:
			t.unread.Write(event.Output.Data)
		default:
			return fmt.Errorf("the terminal ended before %q", text)
		}
	}
	if got := string(t.unread.Next(len(text))); got != text {
		return fmt.Errorf("the terminal gave %q in place of %q", got, text)
	}
	return nil
}

func (t *terminal) typeInto(ctx context.Context) error {
	defer close(t.typed)
	send := func(text string) error {
		t.typed <- typedLine{text, time.Now()}
		if err := t.SendInput(ctx, t.sandbox.ID, t.command, []byte(text), false); err != nil {
			return fmt.Errorf("typing %q: %w", text, err)
		}
		return nil
	}
	if err := t.repeat(func(n int) error { return send(fmt.Sprintln("line", n)) }); err != nil {
		return err
	}
	return send(lastLine)
}

func (t *terminal) readBack(ctx context.Context) error {
	defer t.events.Close()
	var all strings.Builder
	for line := range t.typed {
		if err := t.expect(line.text); err != nil {
			return err
		}
		all.WriteString(line.text)
		t.waits = append(t.waits, span{line.at, time.Now()})
	}
	t.size = all.Len()
	if event, err := t.events.Next(); err != nil || event.Exit == nil || t.unread.Len() > 0 {
		return fmt.Errorf("the terminal did not end after its last line: %+v, %q, %v", event, &t.unread, err) //nolint:errorlint // it may be nil
	}
	kept, err := t.Files(t.sandbox.ID, "").Read(ctx, "/work/typed")
	if err != nil {
		return err
	}
	defer kept.Close()
	got, err := io.ReadAll(kept)
	if err == nil && string(got) != all.String() {
		err = fmt.Errorf("the program read %d bytes, which are not the %d that were typed", len(got), t.size)
	}
	return err
}
