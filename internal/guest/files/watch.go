//go:build linux

package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const maxWatchedDirs = 8192

var eventTypes = []struct {
	mask uint32
	name string
}{
	{unix.IN_CREATE | unix.IN_MOVED_TO, "create"},
	{unix.IN_MODIFY, "write"},
	{unix.IN_DELETE, "remove"},
	{unix.IN_MOVED_FROM, "rename"},
	{unix.IN_ATTRIB, "chmod"},
	{unix.IN_Q_OVERFLOW, "overflow"},
}

// watcher uses inotify directly: a library would add watches from threads outside the step's view.
type watcher struct {
	visitor
	inotify   int
	recursive bool
	dirs      map[int32]string
	send      func(*pb.FileEvent) error
	// uploads are the events that the end of each upload's rename stands for, by its cookie.
	uploads map[uint32][]string
}

// Watch reports changes in a directory until the call or the step ends.
func (s Service) Watch(ctx context.Context, target *pb.Target, stream *connect.ServerStream[pb.FileEvent]) error {
	return s.visit(ctx, target, func(v visitor) error {
		resolved, err := v.check(target.GetPath(), intent{followLast: true})
		if err != nil {
			return err
		}
		inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return err
		}
		events := os.NewFile(uintptr(inotify), "inotify")
		defer events.Close()
		defer context.AfterFunc(v.ctx, func() { _ = events.SetReadDeadline(time.Now()) })()

		w := watcher{v, inotify, target.GetRecursive(), map[int32]string{}, stream.Send, map[uint32][]string{}}
		if err := w.add(resolved, false); err != nil {
			return err
		}
		if err := w.report("ready", resolved); err != nil {
			return err
		}
		for buffer := make([]byte, 64<<10); ; {
			n, err := events.Read(buffer)
			if err == nil {
				err = w.dispatch(buffer[:n])
			}
			if err != nil {
				return err
			}
		}
	})
}

// add watches a directory. What a new one holds already is reported as created.
func (w watcher) add(dir string, isNew bool) error {
	if len(w.dirs) >= maxWatchedDirs {
		return connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("a watch covers at most %d directories", maxWatchedDirs))
	}
	if err := w.enter(dir, false); err != nil {
		return err
	}
	var mask uint32
	for _, eventType := range eventTypes {
		mask |= eventType.mask
	}
	watch, err := unix.InotifyAddWatch(w.inotify, ".", mask&unix.IN_ALL_EVENTS)
	if err != nil {
		return named("watch", dir, err)
	}
	w.dirs[int32(watch)] = dir
	if !w.recursive {
		return nil
	}
	entries, err := os.ReadDir(".")
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if isNew && err == nil && uploadEvents(name) == nil {
			err = w.report("create", name)
		}
		if info, _ := entry.Info(); isNew && err == nil && uploadEvents(name) == nil && info != nil && info.Mode().IsRegular() && info.Size() > 0 {
			err = w.report("write", name)
		}
		if entry.IsDir() && err == nil {
			err = w.descend(name, isNew)
		}
	}
	return err
}

// descend passes over a directory that has gone again, or that the step cannot read.
func (w watcher) descend(dir string, isNew bool) error {
	if isOutOfReach(dir) || w.plan.At(dir).Source == view.Hidden {
		return nil
	}
	if err := w.add(dir, isNew); connect.CodeOf(err) == connect.CodeResourceExhausted {
		return err
	}
	return nil
}

func (w watcher) dispatch(events []byte) error {
	for len(events) > 0 {
		var event unix.InotifyEvent
		if _, err := binary.Decode(events, binary.NativeEndian, &event); err != nil {
			return err
		}
		name := events[unix.SizeofInotifyEvent:][:event.Len]
		events = events[unix.SizeofInotifyEvent+len(name):]
		if err := w.handle(event, path.Join(w.dirs[event.Wd], string(bytes.TrimRight(name, "\x00")))); err != nil {
			return err
		}
	}
	return nil
}

func (w watcher) handle(event unix.InotifyEvent, name string) error {
	if event.Mask&unix.IN_IGNORED != 0 {
		delete(w.dirs, event.Wd)
	}
	if events := uploadEvents(name); events != nil {
		// The two halves of a rename come together.
		if event.Mask&unix.IN_MOVED_FROM != 0 {
			clear(w.uploads)
			w.uploads[event.Cookie] = events
		}
		return nil
	}
	if events := w.uploads[event.Cookie]; events != nil && event.Mask&unix.IN_MOVED_TO != 0 {
		for _, eventType := range events {
			if err := w.report(eventType, name); err != nil {
				return err
			}
		}
		return nil
	}
	for _, eventType := range eventTypes {
		if event.Mask&eventType.mask == 0 {
			continue
		}
		err := w.report(eventType.name, name)
		if err == nil && w.recursive && eventType.name == "create" && event.Mask&unix.IN_ISDIR != 0 {
			err = w.descend(name, true)
		}
		return err
	}
	return nil
}

func (w watcher) report(eventType, name string) error {
	return w.send(&pb.FileEvent{Type: eventType, Path: validText(name)})
}

// uploadEvents is nil unless the name is that of an upload that is not yet whole.
func uploadEvents(name string) []string {
	switch base := path.Base(name); {
	case strings.HasPrefix(base, newFilePrefix):
		return []string{"create", "chmod", "write"}
	case strings.HasPrefix(base, replacementPrefix):
		return []string{"write"}
	}
	return nil
}
