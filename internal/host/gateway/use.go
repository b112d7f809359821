package gateway

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
)

// A question asks a grant about one request or connection.
type question func(*grant) (capability.Permit, *capability.Denial)

// A use is one request, WebSocket or tcp connection. It can be cut apart from the rest of its step.
type use struct {
	connection *connection
	ctx        context.Context
	cancel     context.CancelFunc
	// ask never waits for the guest, since Narrow calls it.
	ask question
	// cutStream is nil where the use has the guest's connection to itself.
	cutStream func()
	done      chan struct{}

	// step is the connection's, or the loan that answered. It and record are set from the start.
	step   *step
	record Record
	// These are set once the use is admitted.
	grant      *grant
	permit     capability.Permit
	allowances []allowance

	recording   sync.Once
	unrecorded  error
	wasFiltered atomic.Bool

	mu       sync.Mutex
	wasCut   bool
	finished bool
	upstream resetter   // nil unless the use has it to itself
	address  netip.Addr // of the upstream, once it is connected
	lastCall *time.Timer
	refusal  *capability.Denial // of a stream that ran out of budget
}

func (c *connection) newUse(ctx context.Context, protocol string, ask question) *use {
	u := &use{connection: c, ask: ask, done: make(chan struct{}), step: c.step, record: c.newRecord(protocol)}
	u.ctx, u.cancel = context.WithCancel(ctx)
	return u
}

// Reset cuts both sides. The guest's goes first, lest it take a cancelled response for a whole one.
func (u *use) Reset() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.finished || u.wasCut {
		return
	}
	u.wasCut = true
	if u.cutStream == nil {
		u.connection.guest.Reset()
	} else {
		u.cutStream()
		// A guest that reads nothing would keep the stream's reset from being written.
		u.lastCall = time.AfterFunc(streamResetGrace, u.connection.guest.Reset)
	}
	if u.upstream != nil {
		u.upstream.Reset()
	}
	u.cancel()
}

// occupy names the connection to reset with the use, or nil for none.
func (u *use) occupy(upstream resetter) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.upstream = upstream; u.wasCut && upstream != nil {
		upstream.Reset()
	}
}

func (u *use) finish() {
	u.mu.Lock()
	u.finished = true
	if u.lastCall != nil {
		u.lastCall.Stop()
	}
	u.mu.Unlock()
	u.cancel()
	if u.wasFiltered.Load() {
		u.step.recordRefusal(u.record, filtered())
	}
	if u.grant != nil {
		u.step.release(u)
	}
	close(u.done)
}

// narrow returns when every use that the step's grant does not allow is gone.
func (s *step) narrow() {
	var uses []*use
	var granted *grant
	if !s.whileOpen(func() {
		granted = s.grant
		for held := range s.held {
			if u, ok := held.(*use); ok {
				uses = append(uses, u)
			}
		}
	}) {
		s.wait()
		return
	}
	var cut []*use
	for _, u := range uses {
		if _, denial := u.ask(granted.of(u.connection)); denial != nil {
			u.Reset()
			cut = append(cut, u)
		}
	}
	for _, u := range cut {
		<-u.done
	}
}
