package driver

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// MaxConnections is how many of the holder's callers may be connected to one driver. As many others may wait for their refusal.
const MaxConnections = 64

// Seat lets one step at a time hold a driver, and only that step call it.
type Seat struct {
	kind   capability.Type
	driver Driver
	annex  Guest
	record func(ledger.Observation) error
	// taken is full from a step's Take to the end of its Leave.
	taken, connections, refusals chan struct{}

	// changing is held through the driver's Hold and Release.
	changing sync.Mutex
	mu       sync.Mutex
	holder   *holder
}

type holder struct {
	step string
	ctx  context.Context
	end  context.CancelFunc
	// serving counts its connections. It grows only under the seat's mu, before ctx ends.
	serving sync.WaitGroup
}

// NewSeat makes a driver, which nobody holds.
func NewSeat(kind capability.Type, newDriver New, surroundings Surroundings) *Seat {
	return &Seat{
		kind: kind, driver: newDriver(surroundings), annex: surroundings.Annex, record: surroundings.Record,
		taken: make(chan struct{}, 1), connections: make(chan struct{}, MaxConnections), refusals: make(chan struct{}, MaxConnections),
	}
}

func (s *Seat) current() *holder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holder
}

func (s *Seat) set(h *holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holder = h
}

// Holder returns the step that holds the driver.
func (s *Seat) Holder() (step string, isHeld bool) {
	if h := s.current(); h != nil && h.ctx.Err() == nil {
		return h.step, true
	}
	return "", false
}

// Online returns the step that the annex's connections can belong to.
func (s *Seat) Online() (step string, isOnline bool) {
	step, isHeld := s.Holder()
	if watcher, ok := s.driver.(Watcher); ok && isHeld && !watcher.IsOnline(step) {
		return "", false
	}
	return step, isHeld
}

// Owner returns the step that one connection of the annex's belongs to.
func (s *Seat) Owner(ctx context.Context, from, to netip.AddrPort) (step string, isOwned bool) {
	step, isOnline := s.Online()
	sorter, sorts := s.driver.(Sorter)
	if !isOnline || !sorts {
		return step, isOnline
	}
	found, err := s.annex.Scopes().FindOwner(ctx, &pb.FindOwnerRequest{Source: from.String(), Destination: to.String()})
	if err != nil || !sorter.ActsFor(step, found.GetStep()) {
		return "", false
	}
	return step, true
}

// Witness shows a Watcher what the gateway has denied its holder.
func (s *Seat) Witness(step string, denied ledger.Action) ledger.Evidence {
	watcher, ok := s.driver.(Watcher)
	if h := s.current(); ok && h != nil && h.step == step {
		return watcher.Witness(h.ctx, denied)
	}
	return ledger.Evidence{}
}

// Take waits until ctx ends for an earlier holder to leave.
func (s *Seat) Take(ctx context.Context, step string, authority capability.Authority) error {
	select {
	case s.taken <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("another step holds the %s", s.kind)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	s.driver.Hold(step, authority)
	h := &holder{step: step}
	h.ctx, h.end = context.WithCancel(context.Background())
	s.set(h)
	return nil
}

// Narrow replaces the authority of a step, if that is the holder.
func (s *Seat) Narrow(step string, authority capability.Authority) {
	if holder, isHeld := s.Holder(); !isHeld || holder != step {
		return
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	s.driver.Hold(step, authority)
}

// Cut closes a step's connections to the driver at once, and admits no more.
func (s *Seat) Cut(step string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.holder; h != nil && h.step == step {
		h.end()
	}
}

// Leave returns when the driver has nothing of the step's. One step's Take, Narrow and Leave are never called at once.
func (s *Seat) Leave(ctx context.Context, step string) error {
	h := s.current()
	if h == nil || h.step != step {
		return nil
	}
	s.Cut(step)
	h.serving.Wait()
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.driver.Release(ctx); err != nil {
		return err
	}
	s.set(nil)
	<-s.taken
	return nil
}
