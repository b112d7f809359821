//go:build linux

package command

import (
	"context"
	"sort"
	"sync"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// maxKeptOutput is how much of a command's latest output is kept for whoever attaches.
	maxKeptOutput = 1 << 20
	// chunkOverhead keeps a flood of one-byte writes within the same bound.
	chunkOverhead = 96
)

// output is the latest output of a command. A writer waits for the slowest
// reader; with no reader, the oldest output is dropped.
type output struct {
	mu      sync.Mutex
	changed sync.Cond
	chunks  []*pb.Output
	size    int
	end     int64
	readers map[*reader]struct{}
	exit    *pb.Exit
}

type reader struct {
	output *output
	offset int64
}

func newOutput() *output {
	o := &output{readers: map[*reader]struct{}{}}
	o.changed.L = &o.mu
	return o
}

func (o *output) append(data []byte, stderr bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.size >= maxKeptOutput {
		if oldest := o.chunks[0]; o.unreadLocked(oldest) {
			o.changed.Wait()
		} else {
			o.size -= len(oldest.GetData()) + chunkOverhead
			o.chunks[0], o.chunks = nil, o.chunks[1:]
		}
	}
	o.chunks = append(o.chunks, &pb.Output{Offset: o.end, Data: data, Stderr: stderr})
	o.size += len(data) + chunkOverhead
	o.end += int64(len(data))
	o.changed.Broadcast()
}

func (o *output) unreadLocked(chunk *pb.Output) bool {
	for r := range o.readers {
		if r.offset < endOf(chunk) {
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

// attach returns a reader, which must be detached.
func (o *output) attach(offset int64) *reader {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := &reader{o, offset}
	o.readers[r] = struct{}{}
	return r
}

func (r *reader) detach() {
	r.output.mu.Lock()
	defer r.output.mu.Unlock()
	delete(r.output.readers, r)
	r.output.changed.Broadcast()
}

// follow sends events up to and including the exit.
func (r *reader) follow(ctx context.Context, send func(*pb.CommandEvent) error) error {
	defer context.AfterFunc(ctx, r.detach)()
	for {
		event, err := r.next(ctx)
		if err != nil {
			return err
		}
		if err := send(event); err != nil || event.GetExit() != nil {
			return err
		}
	}
}

func (r *reader) next(ctx context.Context) (*pb.CommandEvent, error) {
	o := r.output
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; ctx.Err() == nil; o.changed.Wait() {
		at := sort.Search(len(o.chunks), func(i int) bool { return endOf(o.chunks[i]) > r.offset })
		if at < len(o.chunks) {
			chunk := o.chunks[at]
			skip := max(r.offset-chunk.GetOffset(), 0)
			r.offset = endOf(chunk)
			o.changed.Broadcast()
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
