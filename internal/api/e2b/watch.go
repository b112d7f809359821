package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Limits on watchers that are polled, whose events wait in this replica's memory.
const (
	maxWatchersOfSandbox = 64
	maxWaitingEvents     = 4096
	maxWaitingBytes      = 1 << 20
	watcherPatience      = 10 * time.Minute
	// settle lets the events of what a caller has just done arrive.
	settle = 50 * time.Millisecond
)

type fileEvent struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Entry *entry `json:"entry,omitempty"`
}

type watcher struct {
	sandbox string
	events  chan fileEvent
	// waiting is the bytes of the events since the last poll.
	waiting atomic.Int64
	stop    context.CancelFunc
	expiry  *time.Timer
	// err is set before events is closed.
	err error
}

type watchers struct {
	mu   sync.Mutex
	byID map[string]*watcher
}

func (d *door) watchRoutes(mux *http.ServeMux) {
	streaming(d, mux, filesystemService+"WatchDir", map[string]any{"keepalive": empty{}}, func(ctx context.Context, v visit, r *onPath, send func(*map[string]any) error) error {
		return d.watch(ctx, v, r, func() error { return send(&map[string]any{"start": empty{}}) },
			func(e fileEvent) error { return send(&map[string]any{"filesystem": e}) })
	})
	unary(d, mux, filesystemService+"CreateWatcher", d.createWatcher)
	unary(d, mux, filesystemService+"GetWatcherEvents", func(_ context.Context, v visit, r *onPath) (map[string][]fileEvent, error) {
		w, err := d.watchers.find(v, r.WatcherID)
		if err != nil {
			return nil, err
		}
		time.Sleep(settle)
		events, err := w.take()
		return map[string][]fileEvent{"events": events}, err
	})
	unary(d, mux, filesystemService+"RemoveWatcher", func(_ context.Context, v visit, r *onPath) (empty, error) {
		_, err := d.watchers.find(v, r.WatcherID)
		if err == nil {
			d.watchers.remove(r.WatcherID)
		}
		return empty{}, err
	})
}

func (d *door) watch(ctx context.Context, v visit, r *onPath, ready func() error, each func(fileEvent) error) error {
	at, dir := v.at(r.Path), ""
	at.Recursive = r.Recursive
	return d.Files.Watch(ctx, at, func(event *pb.FileEvent) error {
		e := fileEvent{Name: strings.TrimPrefix(strings.TrimPrefix(event.GetPath(), dir), "/"), Type: "EVENT_TYPE_" + strings.ToUpper(event.GetType())}
		switch event.GetType() {
		case "ready":
			dir = event.GetPath()
			return ready()
		case "create", "write", "chmod":
			if r.IncludeEntry {
				if info, err := d.Files.Stat(ctx, v.at(event.GetPath())); err == nil {
					e.Entry = new(entryOf(info))
				}
			}
		case "remove", "rename":
		default:
			return nil // E2B has no word for events that were missed
		}
		return each(e)
	})
}

func (d *door) createWatcher(ctx context.Context, v visit, r *onPath) (map[string]string, error) {
	watching, stop := context.WithCancel(d.Sandboxes.Life)
	w, id := &watcher{sandbox: v.sandbox.ID(), events: make(chan fileEvent, maxWaitingEvents), stop: stop}, ids.New("wch")
	if err := d.watchers.add(id, w); err != nil {
		stop()
		return nil, err
	}
	ready := make(chan error, 2)
	go func() {
		defer close(w.events)
		w.err = d.watch(watching, v, r, func() error { ready <- nil; return nil }, func(e fileEvent) error {
			encoded, err := json.Marshal(e)
			if w.waiting.Add(int64(len(encoded))) > maxWaitingBytes || len(w.events) == maxWaitingEvents {
				return fault.New(fault.LimitExceeded, "the watcher had %d events or %d MiB waiting, and has stopped", maxWaitingEvents, maxWaitingBytes>>20)
			}
			w.events <- e
			return err
		})
		ready <- cmp.Or[error](w.err, fault.New(fault.Unavailable, "the sandbox ended the watch"))
	}()
	var err error
	select {
	case err = <-ready:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		d.watchers.remove(id)
	}
	return map[string]string{"watcherId": id}, err
}

// take returns the events that wait, and once there are none, why there will be no more.
func (w *watcher) take() ([]fileEvent, error) {
	w.waiting.Store(0)
	for events := []fileEvent{}; ; {
		select {
		case e, open := <-w.events:
			if open && len(events) < maxWaitingEvents {
				events = append(events, e)
			} else if open {
				return append(events, e), nil
			} else if len(events) == 0 {
				return events, w.err
			} else {
				return events, nil
			}
		default:
			return events, nil
		}
	}
}

func (all *watchers) add(id string, w *watcher) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	others := 0
	for _, other := range all.byID {
		if other.sandbox == w.sandbox {
			others++
		}
	}
	if others >= maxWatchersOfSandbox {
		return fault.New(fault.LimitExceeded, "the sandbox has %d watchers, which is the limit", maxWatchersOfSandbox)
	}
	if all.byID == nil {
		all.byID = map[string]*watcher{}
	}
	all.byID[id], w.expiry = w, time.AfterFunc(watcherPatience, func() { all.remove(id) })
	return nil
}

func (all *watchers) find(v visit, id string) (*watcher, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byID[id]
	if w == nil || w.sandbox != v.sandbox.ID() {
		return nil, fault.Unknown("watcher")
	}
	w.expiry.Reset(watcherPatience)
	return w, nil
}

func (all *watchers) remove(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w := all.byID[id]; w != nil {
		w.stop()
		w.expiry.Stop()
		delete(all.byID, id)
	}
}
