package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const watched = "/work/watched"

type watcher struct {
	files  client.Files
	events *client.Stream[client.FileEvent]
}

func (d *demo) watch(ctx context.Context) (*watcher, error) {
	w := &watcher{files: d.Files(d.sandbox.ID, "")}
	_, err := w.files.MakeDirectory(ctx, watched)
	if err == nil {
		w.events, err = w.files.Watch(ctx, watched, false)
	}
	if err != nil {
		return nil, err
	}
	return w, w.await("ready", "")
}

func (w *watcher) carriesOn(ctx context.Context, move int) error {
	if err := w.await("missed", ""); err != nil {
		return err
	}
	path := fmt.Sprint(watched, "/", move)
	if _, err := w.files.Write(ctx, path, strings.NewReader("moved\n"), 0); err != nil {
		return err
	}
	return w.await("", path)
}

// await skips to the next event of a type, or about a path.
func (w *watcher) await(kind, path string) error {
	defer time.AfterFunc(patience, func() { w.events.Close() }).Stop()
	for {
		event, err := w.events.Next()
		if err != nil {
			return fmt.Errorf("the watcher never reported %s: %w", kind+path, err)
		}
		if event.Type == kind || path != "" && event.Path == path {
			return nil
		}
	}
}
