package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
)

var errStepEnded = errors.New("the step has ended")

// A step owns all that happens on its behalf, so that ending it leaves nothing.
type step struct {
	gateway *Gateway
	ctx     context.Context
	cancel  context.CancelFunc
	// work counts connections, dials, requests and records. It grows only under mu, before the end.
	work       sync.WaitGroup
	allowances allowances

	name string
	// A loan serves one command of its borrower. Other steps have neither.
	borrower *step
	command  string
	// The gateway's lock guards these.
	loans  []*step
	ending bool

	mu         sync.Mutex
	ended      bool
	grant      *grant
	held       map[resetter]struct{}
	transports map[transportKey]*http.Transport
	lookups    map[string]lookup
}

// A resetter is a connection that can be ended at once, with nothing more delivered.
type resetter interface{ Reset() }

func newStep(g *Gateway, name string) *step {
	ctx, cancel := context.WithCancel(context.Background())
	s := &step{
		gateway:    g,
		ctx:        ctx,
		cancel:     cancel,
		name:       name,
		allowances: allowances{byText: map[string]allowance{}},
		grant:      noGrant,
		held:       map[resetter]struct{}{},
		transports: map[transportKey]*http.Transport{},
		lookups:    map[string]lookup{},
	}
	s.allowances.inherit(g.inherited[name])
	return s
}

// whileOpen runs f under the step's lock, unless the step has ended.
func (s *step) whileOpen(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		f()
	}
	return !s.ended
}

func (s *step) renew(granted *grant) bool {
	s.allowances.renew(granted.limited)
	return s.whileOpen(func() { s.grant = granted })
}

func (s *step) currentGrant() *grant {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grant
}

// enter makes the step's end wait for a matching leave.
func (s *step) enter() bool {
	return s.whileOpen(func() { s.work.Add(1) })
}

func (s *step) leave() { s.work.Done() }

// hold makes the step's end reset conn, and wait for a matching release.
func (s *step) hold(conn resetter) bool {
	return s.whileOpen(func() {
		s.work.Add(1)
		s.held[conn] = struct{}{}
	})
}

// holdUnder is hold, unless the grant has been replaced.
func (s *step) holdUnder(granted *grant, conn resetter) (held bool) {
	s.whileOpen(func() {
		if held = s.grant == granted; held {
			s.work.Add(1)
			s.held[conn] = struct{}{}
		}
	})
	return held
}

func (s *step) release(conn resetter) {
	s.mu.Lock()
	delete(s.held, conn)
	s.mu.Unlock()
	s.work.Done()
}

// cut takes the step's authority away and resets its connections.
func (s *step) cut() {
	s.mu.Lock()
	held, transports := s.held, s.transports
	s.ended, s.grant, s.held, s.transports = true, noGrant, nil, nil
	s.mu.Unlock()

	// Resetting first keeps the guest from taking a cancelled response for a whole one.
	for conn := range held {
		conn.Reset()
	}
	s.cancel()
	for _, transport := range transports {
		transport.CloseIdleConnections()
	}
}

func (s *step) wait() { s.work.Wait() }
