//go:build linux

package command

import (
	"cmp"
	"context"
	"math"
	"sort"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// followerGrace is how long a follower whose stream has broken is waited for.
const followerGrace = 30 * time.Second

// output is the latest output of a command. A writer waits until every follower has
// acknowledged the oldest; with no follower, that is dropped.
type output struct {
	mu        sync.Mutex
	changed   sync.Cond
	chunks    []*pb.Output
	size      int
	end       int64
	followers map[string]*follower
	exit      *pb.Exit
	// deserted is called, unless it is nil, when the last follower has stayed away for too long.
	deserted func()
}

// follower outlasts its streams, so that one which comes back after a move finds all that it lacks.
type follower struct {
	acknowledged int64
	streams      int
	away         *time.Timer
}

func newOutput() *output {
	o := &output{followers: map[string]*follower{}}
	o.changed.L = &o.mu
	return o
}

func (o *output) append(data []byte, stderr bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.size >= layout.KeptOutput {
		if oldest := o.chunks[0]; o.wantedLocked(oldest) {
			o.changed.Wait()
		} else {
			o.size -= len(oldest.GetData()) + layout.OutputOverhead
			o.chunks[0], o.chunks = nil, o.chunks[1:]
		}
	}
	o.chunks = append(o.chunks, &pb.Output{Offset: o.end, Data: data, Stderr: stderr})
	o.size += len(data) + layout.OutputOverhead
	o.end += int64(len(data))
	o.changed.Broadcast()
}

func (o *output) wantedLocked(chunk *pb.Output) bool {
	for _, f := range o.followers {
		if f.acknowledged < endOf(chunk) {
			return true
		}
	}
	return false
}

func (o *output) finish(exit *pb.Exit) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exit = exit
	o.changed.Broadcast()
}

func (o *output) result() *pb.Exit {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.exit
}

func (o *output) length() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.end
}

// awaited reports whether a follower may still ask for something.
func (o *output) awaited() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.followers {
		if f.streams > 0 {
			return true
		}
	}
	return false
}

// attach begins a stream of a follower that has all before offset. It must be detached.
func (o *output) attach(name string, offset int64) (detach func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := cmp.Or(o.followers[name], &follower{})
	if f.away != nil {
		f.away.Stop()
	}
	f.streams, f.acknowledged, o.followers[name] = f.streams+1, max(f.acknowledged, offset), f
	o.changed.Broadcast()
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if f.streams--; f.streams == 0 && o.exit == nil {
			f.away = time.AfterFunc(followerGrace, func() { o.giveUp(name, f) })
		} else if f.streams == 0 {
			delete(o.followers, name)
		}
	}
}

func (o *output) giveUp(name string, f *follower) {
	o.mu.Lock()
	gone := f.streams == 0 && o.followers[name] == f
	if gone {
		delete(o.followers, name)
		o.changed.Broadcast()
	}
	deserted := gone && len(o.followers) == 0 && o.exit == nil
	o.mu.Unlock()
	if deserted && o.deserted != nil {
		o.deserted()
	}
}

func (o *output) acknowledge(name string, offset int64, leave bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.followers[name]; f != nil && leave {
		// It still counts until its time is up, so that a command which everybody has left is killed.
		f.acknowledged = math.MaxInt64
	} else if f != nil {
		f.acknowledged = max(f.acknowledged, offset)
	}
	o.changed.Broadcast()
}

// follow sends events from an offset, up to and including the exit.
func (o *output) follow(ctx context.Context, offset int64, send func(*pb.CommandEvent) error) error {
	defer context.AfterFunc(ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.changed.Broadcast()
	})()
	for {
		event, err := o.next(ctx, offset)
		if err != nil {
			return err
		}
		if err := send(event); err != nil || event.GetExit() != nil {
			return err
		}
		offset = endOf(event.GetOutput())
	}
}

func (o *output) next(ctx context.Context, offset int64) (*pb.CommandEvent, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; ctx.Err() == nil; o.changed.Wait() {
		at := sort.Search(len(o.chunks), func(i int) bool { return endOf(o.chunks[i]) > offset })
		if at < len(o.chunks) {
			chunk := o.chunks[at]
			skip := max(offset-chunk.GetOffset(), 0)
			rest := &pb.Output{Offset: chunk.GetOffset() + skip, Data: chunk.GetData()[skip:], Stderr: chunk.GetStderr()}
			return &pb.CommandEvent{Event: &pb.CommandEvent_Output{Output: rest}}, nil
		}
		if o.exit != nil {
			return &pb.CommandEvent{Event: &pb.CommandEvent_Exit{Exit: o.exit}}, nil
		}
	}
	return nil, ctx.Err()
}

func endOf(chunk *pb.Output) int64 { return chunk.GetOffset() + int64(len(chunk.GetData())) }
