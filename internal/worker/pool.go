//go:build linux

package worker

import (
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	// refillDelay leaves the processors to the first command of the sandbox that has just been taken.
	refillDelay = 100 * time.Millisecond
	// maxRefillPause is reached while pooled sandboxes keep failing to boot.
	maxRefillPause = time.Minute
)

// pool is sandboxes that have been booted ahead of need. None has an identity, and none comes back.
type pool struct {
	// changed wakes keepPool.
	changed chan struct{}

	mu sync.Mutex
	// usual is what the control plane wants them ready for, or nil for nothing.
	usual *pb.StartRequest
	ready []*pooled
}

func (p *pool) wake() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *pool) expect(usual *pb.StartRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.usual = usual
	p.wake()
}

func (p *pool) size() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(len(p.ready))
}

// takePooled returns a sandbox that is as a boot for the request would make it, or nil.
func (w *Worker) takePooled(request *pb.StartRequest) *pooled {
	p := &w.pool
	if p.size() == 0 {
		return nil
	}
	// Only what a boot does not see is left out, so a field that is added later counts.
	shape, files := proto.CloneOf(request), w.stampFiles()
	shape.Activation, shape.Asks, shape.Session = nil, false, 0

	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.ready, func(s *pooled) bool { return s.fits(shape, files) })
	// A start that takes none needs a slot too.
	if p.wake(); at < 0 {
		return nil
	}
	taken := p.ready[at]
	p.ready = slices.Delete(p.ready, at, at+1)
	return taken
}

// keepPool boots one sandbox at a time, and empties the pool when the worker stops.
func (w *Worker) keepPool() {
	defer w.trimPool(0)
	for retry := retryPause; w.life.Err() == nil; {
		select {
		case <-w.pool.changed: // this pass sees it
		default:
		}
		room := min(w.config.Pool, w.member.description.GetSlots()-int64(len(w.all())))
		usual := w.trimPool(room)
		if usual == nil || w.pool.size() >= room {
			_ = await(w.life, w.pool.changed) // the loop ends with life
			pause(w.life, refillDelay)
			continue
		}
		s, err := w.bootPooled(usual)
		if err == nil {
			w.pool.mu.Lock()
			w.pool.ready, retry = append(w.pool.ready, s), retryPause
			w.pool.mu.Unlock()
		} else if w.life.Err() == nil {
			w.config.Log.Warn("cannot fill the pool; sandboxes start cold", "error", err)
			pause(w.life, retry)
			retry = min(2*retry, maxRefillPause)
		}
	}
}

// trimPool ends the sandboxes that no longer fit or have no room, and returns what the rest are ready for.
func (w *Worker) trimPool(room int64) *pb.StartRequest {
	p, files := &w.pool, w.stampFiles()
	var kept, unwanted []*pooled
	p.mu.Lock()
	usual := p.usual
	for _, s := range p.ready {
		if int64(len(kept)) < room && s.fits(usual, files) {
			kept = append(kept, s)
		} else {
			unwanted = append(unwanted, s)
		}
	}
	p.ready = kept
	p.mu.Unlock()

	var ending sync.WaitGroup
	for _, s := range unwanted {
		ending.Go(func() { w.discard(s) })
	}
	ending.Wait()
	return usual
}
