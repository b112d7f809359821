// Package pilot is all that commands an arm: it admits one holder's motions, watches them, and stops them.
package pilot

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/gate/arm"
	"github.com/writ-sandbox/writ/internal/gate/motion"
	"github.com/writ-sandbox/writ/internal/gate/rosbridge"
)

// reviewInterval is how soon a deadline or a lease is seen to have run out when no state comes.
const reviewInterval = 5 * time.Millisecond

// Config is what a pilot depends on.
type Config struct {
	Name string
	*arm.Description
	// URL is the controller's rosbridge, and Client the way there, or nil.
	URL    string
	Client *http.Client
	// Record must succeed before a motion may begin.
	Record func(ledger.Observation) error
	Leased func() bool
	// Publish gets the messages of the controller's topics, and must not wait.
	Publish func(rosbridge.Message)
}

// Pilot is safe for concurrent use.
type Pilot struct {
	Config
	link  *rosbridge.Link
	names []string

	mu     sync.Mutex
	senses senses
	// Every turn up to ended is over. seat and move may be nil.
	ended int64
	seat  *Seat
	move  *Move
	// commanded is where the latest motion left the joints, which the tool's keep even while it grips.
	commanded []float64
}

// New returns one with no holder.
func New(config Config) *Pilot {
	p := &Pilot{Config: config, link: &rosbridge.Link{URL: config.URL, Client: config.Client, Topics: config.Controller.Topics}, names: config.Names()}
	p.senses = senses{Description: config.Description, fault: errors.New("it has not been reached yet")}
	return p
}

// Run returns when ctx ends. A motion that is under way then goes on, so End it first.
func (p *Pilot) Run(ctx context.Context) {
	var linked sync.WaitGroup
	defer linked.Wait()
	linked.Go(func() { p.link.Run(ctx, listener{p}) })
	for ticks := time.Tick(reviewInterval); ctx.Err() == nil; <-ticks {
		p.mu.Lock()
		p.reviewLocked()
		p.mu.Unlock()
	}
}

// Ready returns why the arm could not begin a motion for any holder, or nil.
func (p *Pilot) Ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readyLocked()
}

func (p *Pilot) readyLocked() error {
	err := p.senses.stale(time.Now())
	if err == nil && (p.move != nil || !p.senses.resting) {
		return errors.New("the arm is moving; wait for the result of its goal, or cancel that")
	}
	return err
}

// Terms are one step's hold on the arm. Turn rises with each holder, and Revision with each change.
type Terms struct {
	Turn, Revision int64
	Step           string
	// Secret is what the step's connections show.
	Secret    string
	Envelopes []motion.Envelope
	Deadline  time.Time
}

// Seat is a holder's. Only a later turn undoes a latch.
type Seat struct {
	Step, Secret string
	// Ended is closed when the holder has lost the arm.
	Ended chan struct{}

	terms   Terms
	latched string
}

// ErrEnded refuses terms of a turn that is over.
var ErrEnded = errors.New("the step's hold on the arm has ended")

// Hold gives the arm to a step, or replaces its terms. It returns when any motion that these do not allow is at rest.
func (p *Pilot) Hold(ctx context.Context, terms Terms) error {
	p.mu.Lock()
	p.reviewLocked()
	p.endLocked(terms.Turn-1, Closed)
	switch {
	case terms.Turn <= p.ended:
		p.mu.Unlock()
		return ErrEnded
	case p.seat == nil:
		p.seat = &Seat{Step: terms.Step, Secret: terms.Secret, Ended: make(chan struct{}), terms: terms}
	case terms.Revision > p.seat.terms.Revision:
		p.seat.terms = terms
	}
	m := p.move
	if m != nil && m.seat == p.seat && m.seat.allows(m.envelope) {
		m = nil
	} else if m != nil && m.seat == p.seat {
		p.stopLocked(Narrowed, "the step no longer has the envelope that admitted the motion")
	}
	p.mu.Unlock()
	return m.await(ctx)
}

func (s *Seat) allows(e *motion.Envelope) bool {
	return slices.ContainsFunc(s.terms.Envelopes, func(held motion.Envelope) bool { return held.String() == e.String() })
}

// End ends every turn up to one, also before its terms have come. It returns when their motion is measured at rest, and recorded.
func (p *Pilot) End(ctx context.Context, turn int64, cause string) error {
	p.mu.Lock()
	m := p.move
	if m != nil && m.seat.terms.Turn > turn {
		m = nil
	}
	p.endLocked(turn, cause)
	p.mu.Unlock()
	return m.await(ctx)
}

func (p *Pilot) endLocked(turn int64, cause string) {
	if p.ended = max(p.ended, turn); p.seat == nil || p.seat.terms.Turn > turn {
		return
	}
	if p.move != nil {
		p.stopLocked(cause, reasons[cause])
	}
	close(p.seat.Ended)
	p.seat = nil
}

// Holder returns the present one, or nil.
func (p *Pilot) Holder() *Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seat
}

// reviewLocked acts on the time and on the latest state.
func (p *Pilot) reviewLocked() {
	now := time.Now()
	switch {
	case p.seat == nil:
	case !now.Before(p.seat.terms.Deadline):
		p.endLocked(p.seat.terms.Turn, Expired)
	case !p.Leased():
		if p.seat.latch(LeaseLost, reasons[LeaseLost]); p.move != nil {
			p.stopLocked(LeaseLost, reasons[LeaseLost])
		}
	}
	if p.move != nil {
		p.watchLocked(now)
	}
}
