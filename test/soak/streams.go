//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/writ-sandbox/writ/client"
)

// follow is a stream that outlasts any one operation, and its replica.
type follow[Event any] struct {
	open   func(context.Context) (*client.Stream[Event], error)
	stream *client.Stream[Event]
	cancel context.CancelFunc
}

func (f *follow[Event]) close() {
	if f.stream != nil {
		f.cancel()
		f.stream.Close()
	}
	f.stream = nil
}

// next waits for an event. If the replica has stopped, it goes on through another, and calls again.
func (f *follow[Event]) next(ctx context.Context, again func()) (event Event, err error) {
	for {
		if f.stream == nil {
			var life context.Context
			life, f.cancel = context.WithCancel(context.Background())
			opening := context.AfterFunc(ctx, f.cancel)
			f.stream, err = f.open(life)
			if opening(); err != nil {
				return event, err
			}
		}
		waiting := context.AfterFunc(ctx, f.cancel)
		event, err = f.stream.Next()
		if waiting(); !errors.Is(err, errReplicaStopped) || ctx.Err() != nil {
			return event, err
		}
		f.close()
		again()
	}
}

// terminal gives back each line after its marker.
type terminal struct {
	*box
	follow[client.CommandEvent]
	command        string
	sent, received int64
	unread         bytes.Buffer
}

func (t *terminal) start(ctx context.Context) error {
	started, err := t.api().Exec(ctx, t.id, client.ExecRequest{
		Argv: []string{"sh", "-c", "stty raw -echo; exec " + probe + " echo"}, Terminal: &client.Terminal{Rows: 24, Cols: 80}, KeepStdin: true, Background: true,
	})
	if err != nil {
		return err
	}
	t.command, t.sent, t.received = started.ID, 0, 0
	t.unread.Reset()
	t.open = func(ctx context.Context) (*client.Stream[client.CommandEvent], error) {
		return t.api().Attach(ctx, t.id, t.command, t.received)
	}
	_, err = t.line(ctx)
	return err
}

func (t *terminal) line(ctx context.Context) (string, error) {
	for !bytes.ContainsRune(t.unread.Bytes(), '\n') {
		switch event, err := t.next(ctx, func() { t.tally.note("terminal taken up through another replica") }); {
		case err != nil:
			return "", err
		case event.Exit != nil:
			return "", fmt.Errorf("the terminal ended with %+v", *event.Exit)
		case event.Output != nil && event.Output.Offset != t.received:
			return "", wrong("the terminal's output went from byte %d to %d", t.received, event.Output.Offset)
		case event.Output != nil:
			t.received += int64(len(event.Output.Data))
			t.unread.Write(event.Output.Data)
		}
	}
	return t.unread.ReadString('\n')
}

// typeLine starts another terminal after a failure.
func (t *terminal) typeLine() error {
	text := t.name()
	err := t.ask("type in a terminal", text, func(ctx context.Context) (string, error) {
		if t.command == "" {
			if err := t.start(ctx); err != nil {
				return "", err
			}
		}
		at := client.InputPosition{Writer: "soak", Offset: t.sent}
		if err := t.api().SendInputAt(ctx, t.id, t.command, at, []byte(text+"\n"), false); err != nil {
			return "", err
		}
		t.sent += int64(len(text)) + 1
		return t.line(ctx)
	})
	if err != nil && t.command != "" {
		t.tally.drop("terminal")
		t.close()
		ctx, cancel := context.WithTimeout(context.Background(), t.patience())
		defer cancel()
		_ = t.api().Signal(ctx, t.id, t.command, "KILL") // otherwise it ends with its sandbox
		t.command = ""
	}
	return err
}

// watcher watches the directory that its sandbox's files are written to.
type watcher struct {
	*box
	follow[client.FileEvent]
}

const watched = "/work"

// await skips to an event about the path, or one that says to look again.
func (w *watcher) await(ctx context.Context, path string) error {
	w.open = func(ctx context.Context) (*client.Stream[client.FileEvent], error) {
		return w.api().Files(w.id, "").Watch(ctx, watched, false)
	}
	for {
		switch event, err := w.next(ctx, func() { w.tally.note("watcher taken up through another replica") }); {
		case err != nil:
			w.tally.drop("watcher")
			w.close()
			return err
		case strings.HasPrefix(event.Path, watched+"/sbx") && !strings.Contains(event.Path, w.id):
			return wrong("the watcher of %s saw %s", w.id, event.Path)
		case event.Path == path, event.Type == "ready", event.Type == "missed":
			return nil
		}
	}
}

// churn writes a file, sees that with the watcher, reads it back and removes it.
func (w *watcher) churn() error {
	path, files, least := fmt.Sprint(watched, "/", w.id, ".", w.name()), w.api().Files(w.id, ""), w.newest.Load()
	err := w.do("write a file", func(ctx context.Context) error {
		_, err := files.Write(ctx, path, strings.NewReader(path), 0)
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(w.do("see a change", func(ctx context.Context) error { return w.await(ctx, path) }),
		w.do("read a file", func(ctx context.Context) error { return w.readBack(ctx, path, least) }),
		w.do("remove a file", func(ctx context.Context) error { return files.Remove(ctx, path, false) }))
}

// readBack lets a file be missing only from a later execution, which may have gone back to a snapshot.
func (w *watcher) readBack(ctx context.Context, path string, written int64) error {
	content, err := w.read(ctx, w.api(), path)
	if client.ErrorCode(err) == "not_found" {
		if now, failure := w.api().Sandbox(ctx, w.id); failure == nil && now.Execution.Generation == written {
			return wrong("%s has lost %s", w.id, path)
		}
	}
	if err == nil && content != path {
		return wrong("%s holds %q", path, content)
	}
	return err
}
