package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/host/gateway"
	"github.com/writ-sandbox/writ/internal/host/journal"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	standing = ""
	// GuestDeadline is how long a guest has to open or close a step before it is killed whole.
	GuestDeadline = 10 * time.Second
	// remembered outlasts any grant that could open an ended step again.
	remembered = grant.Lifetime + 2*grant.Skew
	// placeholder is the value of a variable that stands in for a credential.
	placeholder = "writ-placeholder"
)

var errStepEnded = errors.New("the step is not open")

// steps are the open and the lately ended steps of one execution.
type steps struct {
	guest      pb.GuestServiceClient
	gateway    *gateway.Gateway
	journal    *journal.Journal
	seats      seats
	endSandbox func(reason string)
	// thawed is read-locked around what the guest has a deadline for, and locked while the guest is frozen.
	thawed sync.RWMutex

	mu    sync.Mutex
	known map[string]*step
}

type step struct {
	// change is held through opening, renewing and closing.
	change   sync.Mutex
	revision int64
	adopted  int
	expiry   *time.Timer
	ended    bool
	// disowned needs no lock, so that it holds at once.
	disowned atomic.Bool
	closeErr error

	// arrived is closed once the step has been opened or closed.
	arrived chan struct{}

	// steps.mu guards the rest. deadline has a monotonic reading, and is zero unless the step is open.
	deadline time.Time
	// initPID is set while the guest has a scope for the step.
	initPID   int32
	authority *capability.Authority
	ports     []*portConnection
}

func (st *step) settled() bool {
	select {
	case <-st.arrived:
		return true
	default:
		return false
	}
}

// awaitGrant lets a call wait for its step, which the control plane records as open before it tells the host.
func (s *steps) awaitGrant(ctx context.Context, id string) {
	if id == standing {
		return
	}
	if st := s.lookup(id); !st.settled() {
		select {
		case <-st.arrived:
		case <-ctx.Done():
		case <-time.After(GuestDeadline):
		}
	}
}

func (s *steps) lookup(id string) *step {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[id] == nil {
		s.known[id] = &step{arrived: make(chan struct{})}
	}
	return s.known[id]
}

func (s *steps) isOpen(id string) bool { return id == standing || s.left(id) > 0 }

func (s *steps) left(id string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[id] == nil {
		return 0
	}
	return time.Until(s.known[id].deadline)
}

func (s *steps) setDeadline(st *step, deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.deadline = deadline; !st.settled() {
		close(st.arrived)
	}
}

func (s *steps) setInit(st *step, pid int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st.initPID = pid
}

// open opens a step, or replaces the terms of standing or of a step that is still open.
func (s *steps) open(held holding) error {
	now := time.Now()
	deadline := now.Add(held.Terms.Remaining(now))
	st := s.lookup(held.Step)
	st.change.Lock()
	defer st.change.Unlock()
	isNew := st.expiry == nil
	switch {
	case st.ended, st.disowned.Load():
		return connect.NewError(connect.CodeFailedPrecondition, errStepEnded)
	case held.Step == standing:
		// Its revision follows the run's labels, so the same one can bring fresh credentials.
		if held.Terms.Revision >= st.revision {
			s.gateway.Restrict(held.Terms.Egress, held.headers)
			s.narrow(st, held)
		}
		return nil
	case !isNew && held.Terms.Revision <= st.revision:
		return nil
	case !deadline.After(now), !isNew && !st.expiry.Stop():
		return connect.NewError(connect.CodeFailedPrecondition, errors.Join(errStepEnded, s.closeLocked(held.Step, st)))
	case isNew:
		if err := s.installOnce(st, held.Grant, held.credentials, deadline); err != nil {
			_ = s.closeLocked(held.Step, st) // its failure ends the sandbox
			return err
		}
	default:
		s.narrow(st, held)
		if err := s.readopt(st, held.Step, held.Terms.Adopt); err != nil {
			return errors.Join(err, s.closeLocked(held.Step, st))
		}
		s.setDeadline(st, deadline)
	}
	st.adopted, st.expiry = held.Terms.Adopt, time.AfterFunc(time.Until(deadline), func() { _ = s.close(held.Step) })
	return nil
}

// readopt changes which process an open step has adopted. A guest that stalls must not keep the step past its deadline.
func (s *steps) readopt(st *step, id string, pid int) error {
	if pid == st.adopted {
		return nil
	}
	defer time.AfterFunc(s.left(id), func() { s.disown(id) }).Stop()
	s.thawed.RLock()
	defer s.thawed.RUnlock()
	ctx, cancel := context.WithTimeout(context.Background(), GuestDeadline)
	defer cancel()
	_, err := s.guest.OpenScope(ctx, &pb.OpenScopeRequest{Step: id, Adopt: int32(pid)})
	return err
}

func (s *steps) narrow(st *step, held holding) {
	st.revision = held.Terms.Revision
	s.setAuthority(st, portAuthority(held.Terms))
	s.seats.narrow(held.Step, held.Terms.Authority)
	s.gateway.Narrow(held.Step, held.Terms.Authority, upstreams(held.Terms, held.credentials))
}

// portAuthority is nil for a loan, which has no processes to listen.
func portAuthority(terms *grant.Terms) *capability.Authority {
	if terms.Borrower != nil {
		return nil
	}
	return &terms.Authority
}

// installOnce is one act as far as a snapshot can tell.
func (s *steps) installOnce(st *step, held grant.Grant, credentials map[string]*pb.Credential, deadline time.Time) error {
	s.thawed.RLock()
	defer s.thawed.RUnlock()
	if err := s.install(st, held, credentials); err != nil {
		return err
	}
	st.revision = held.Terms.Revision
	s.setDeadline(st, deadline)
	return nil
}

// install asks the guest first, so that one which stalls holds no authority meanwhile.
func (s *steps) install(st *step, held grant.Grant, credentials map[string]*pb.Credential) error {
	authority := held.Terms.Authority
	if borrower := held.Terms.Borrower; borrower != nil {
		s.gateway.Lend(held.Step, gateway.Owner(*borrower), authority, upstreams(held.Terms, credentials))
		return nil
	}
	scope := &pb.OpenScopeRequest{Step: held.Step, Root: authority.HasRoot(), Adopt: int32(held.Terms.Adopt), Env: map[string]string{}}
	for _, rule := range authority.Files() {
		scope.Files = append(scope.Files, &pb.FileRule{Path: rule.Path, Read: rule.Access >= capability.AccessRead, Write: rule.Access == capability.AccessWrite})
	}
	for _, name := range held.Terms.Placeholders {
		scope.Env[name] = placeholder
	}
	ctx, cancel := context.WithTimeout(context.Background(), GuestDeadline)
	defer cancel()
	// A step that came with a snapshot has its scope.
	if st.initPID == 0 {
		opened, err := s.guest.OpenScope(ctx, scope)
		if err != nil {
			return err
		}
		s.setInit(st, opened.GetInitPid())
	}
	s.setAuthority(st, portAuthority(held.Terms))
	s.gateway.Open(held.Step, authority, upstreams(held.Terms, credentials))
	return s.seats.take(ctx, held.Step, authority)
}

func upstreams(terms *grant.Terms, credentials map[string]*pb.Credential) map[string]gateway.Upstream {
	all := make(map[string]gateway.Upstream, len(terms.Upstreams))
	for host, granted := range terms.Upstreams {
		upstream := gateway.Upstream{Origin: granted.Origin, CAPEM: granted.CAPEM, Private: granted.Private}
		if credential := credentials[host]; credential != nil {
			upstream.Credential = &gateway.Credential{Header: credential.GetHeader(), Value: string(credential.GetValue())}
		}
		all[host] = upstream
	}
	return all
}

// disown cuts a step's traffic at once. A guest that is frozen ends its processes when it runs again.
func (s *steps) disown(id string) {
	st := s.lookup(id)
	st.disowned.Store(true)
	s.seats.cut(id)
	s.gateway.End(id)
	s.setAuthority(st, nil)
	go s.close(id) // its failure ends the sandbox
}

// close also ends a step whose grant has yet to arrive.
func (s *steps) close(id string) error {
	st := s.lookup(id)
	st.change.Lock()
	defer st.change.Unlock()
	return s.closeLocked(id, st)
}

// closeLocked cuts traffic first, and then has the guest kill the processes.
func (s *steps) closeLocked(id string, st *step) error {
	if st.ended {
		return st.closeErr
	}
	st.ended = true
	if st.expiry != nil {
		st.expiry.Stop()
	}
	s.seats.cut(id)
	s.gateway.End(id)
	s.setAuthority(st, nil)
	s.setDeadline(st, time.Time{})
	releasing, released := context.WithTimeout(context.Background(), GuestDeadline)
	defer released()
	releaseErr := s.seats.leave(releasing, id)
	s.journal.Settle()
	s.thawed.RLock()
	defer s.thawed.RUnlock()
	defer s.setInit(st, 0)
	time.AfterFunc(remembered, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.known, id)
	})

	ctx, cancel := context.WithTimeout(context.Background(), GuestDeadline)
	defer cancel()
	if _, err := s.guest.CloseScope(ctx, &pb.CloseScopeRequest{Step: id}); err != nil || releaseErr != nil {
		err = errors.Join(err, releaseErr)
		st.closeErr = connect.NewError(connect.CodeUnavailable, fmt.Errorf("the guest did not end the step: %w", err))
		s.endSandbox("its guest did not confirm the end of a step")
	}
	return st.closeErr
}
