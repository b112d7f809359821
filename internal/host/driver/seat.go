package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// MaxConnections is how many callers may be connected to one driver.
const MaxConnections = 64

// Seat lets one step at a time hold a driver, and only that step call it.
type Seat struct {
	kind   capability.Type
	driver Driver
	record func(ledger.Observation) error
	// taken is full from a step's Take to the end of its Leave.
	taken, connections chan struct{}

	// changing is held through the driver's Hold and Release.
	changing sync.Mutex
	mu       sync.Mutex
	holder   *holder
}

type holder struct {
	step string
	ctx  context.Context
	end  context.CancelFunc
}

// NewSeat makes a driver, which nobody holds.
func NewSeat(kind capability.Type, newDriver New, surroundings Surroundings) *Seat {
	return &Seat{
		kind: kind, driver: newDriver(surroundings), record: surroundings.Record,
		taken: make(chan struct{}, 1), connections: make(chan struct{}, MaxConnections),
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
	if h := s.current(); h != nil && h.step == step {
		h.end()
	}
}

// Leave returns when the driver has nothing of the step's. One step's Take, Narrow and Leave are never called at once.
func (s *Seat) Leave(ctx context.Context, step string) error {
	if h := s.current(); h == nil || h.step != step {
		return nil
	}
	s.Cut(step)
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.driver.Release(ctx); err != nil {
		return err
	}
	s.set(nil)
	<-s.taken
	return nil
}

// Serve speaks HTTP with one command of a step, or with a caller that has named the step, until the connection or ctx ends.
func (s *Seat) Serve(ctx context.Context, step, command string, conn net.Conn) {
	select {
	case s.connections <- struct{}{}:
		defer func() { <-s.connections }()
	default:
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, commandKey{}, command))
	defer cancel()
	var handler http.Handler = s.driver
	if h := s.current(); h != nil && h.step == step && h.ctx.Err() == nil {
		defer context.AfterFunc(h.ctx, cancel)()
	} else {
		handler = s.refusal(step, command)
	}
	server := http.Server{
		Handler: handler, ErrorLog: relay.Quiet, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	only := &onlyConnection{Conn: conn, ctx: ctx, cancel: cancel}
	defer only.Close()
	_ = server.Serve(only) // it ends with the connection
}

func (s *Seat) refusal(step, command string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		denial := &capability.Denial{Code: capability.CodeNotGranted, Reason: fmt.Sprintf("the caller is in no step that holds the %[1]s: ask for one with a %[1]s capability", s.kind)}
		action := ledger.Action{Command: command, Protocol: string(s.kind), Method: "connect", Code: denial.Code, Reason: denial.Reason}
		_ = s.record(ledger.Observation{Kind: ledger.Denial, Step: step, Action: action}) // it is refused either way
		WriteProblem(w, http.StatusForbidden, denial)
	}
}

// WriteProblem answers as the API does, with the capability that would allow the action if there is one.
func WriteProblem(w http.ResponseWriter, status int, denial *capability.Denial) {
	problem := map[string]any{"status": status, "title": http.StatusText(status), "code": denial.Code, "detail": denial.Reason}
	if denial.Needs != nil {
		problem["needs"] = []*capability.Capability{denial.Needs}
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem) // the caller may have gone
}

// onlyConnection is a connection, and the listener that has it and no other.
type onlyConnection struct {
	net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
	accepted bool
}

func (c *onlyConnection) Accept() (net.Conn, error) {
	if !c.accepted {
		c.accepted = true
		return c, nil
	}
	<-c.ctx.Done()
	return nil, errors.New("the connection has ended")
}

func (c *onlyConnection) Addr() net.Addr { return c.LocalAddr() }

func (c *onlyConnection) Close() error {
	c.cancel()
	return c.Conn.Close()
}
