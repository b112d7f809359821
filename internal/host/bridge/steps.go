package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/identity"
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
	route      identity.Route
	guest      pb.GuestServiceClient
	gateway    *gateway.Gateway
	journal    *journal.Journal
	endSandbox func(reason string)

	mu    sync.Mutex
	known map[string]*step
}

type step struct {
	// change is held through opening, renewing and closing.
	change   sync.Mutex
	revision int64
	expiry   *time.Timer
	ended    bool
	closeErr error

	// deadline has a monotonic reading, and is zero unless the step is open. steps.mu guards it.
	deadline time.Time
}

func (s *steps) lookup(id string) *step {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[id] == nil {
		s.known[id] = &step{}
	}
	return s.known[id]
}

func (s *steps) isOpen(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return id == standing || (s.known[id] != nil && time.Now().Before(s.known[id].deadline))
}

func (s *steps) setDeadline(st *step, deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st.deadline = deadline
}

// open opens a step, or replaces the terms of standing or of a step that is still open.
func (s *steps) open(held grant.Grant, credentials map[string]*pb.Credential) error {
	now := time.Now()
	deadline := now.Add(held.Terms.Remaining(now))
	st := s.lookup(held.Step)
	st.change.Lock()
	defer st.change.Unlock()
	isNew := st.expiry == nil
	switch {
	case st.ended:
		return connect.NewError(connect.CodeFailedPrecondition, errStepEnded)
	case (!isNew || held.Step == standing) && held.Terms.Revision <= st.revision:
		return nil
	case held.Step == standing:
		st.revision = held.Terms.Revision
		s.gateway.Narrow(standing, held.Terms.Authority, upstreams(held.Terms, credentials))
		return nil
	case !deadline.After(now), !isNew && !st.expiry.Stop():
		return connect.NewError(connect.CodeFailedPrecondition, errors.Join(errStepEnded, s.closeLocked(held.Step, st)))
	}
	if isNew {
		if err := s.install(held, credentials); err != nil {
			_ = s.closeLocked(held.Step, st) // its failure ends the sandbox
			return err
		}
	} else {
		s.gateway.Narrow(held.Step, held.Terms.Authority, upstreams(held.Terms, credentials))
	}
	st.revision = held.Terms.Revision
	s.setDeadline(st, deadline)
	st.expiry = time.AfterFunc(time.Until(deadline), func() { _ = s.close(held.Step) })
	return nil
}

// install asks the guest first, so that one which stalls holds no authority meanwhile.
func (s *steps) install(held grant.Grant, credentials map[string]*pb.Credential) error {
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
	if _, err := s.guest.OpenScope(ctx, scope); err != nil {
		return err
	}
	s.gateway.Open(held.Step, authority, upstreams(held.Terms, credentials))
	return nil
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
	s.gateway.End(id)
	s.setDeadline(st, time.Time{})
	s.journal.Settle()
	time.AfterFunc(remembered, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.known, id)
	})

	ctx, cancel := context.WithTimeout(context.Background(), GuestDeadline)
	defer cancel()
	if _, err := s.guest.CloseScope(ctx, &pb.CloseScopeRequest{Step: id}); err != nil {
		st.closeErr = connect.NewError(connect.CodeUnavailable, fmt.Errorf("the guest did not end the step: %w", err))
		s.endSandbox("its guest did not confirm the end of a step")
	}
	return st.closeErr
}
