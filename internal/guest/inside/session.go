//go:build linux

package inside

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/command"
	"github.com/writ-sandbox/writ/internal/guest/line"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	streams  = 3
	bySignal = 128
)

// session is one `writ step run`.
type session struct {
	desk   *Desk
	caller line.Line
	call   pb.InsideCall
	stdio  line.Descriptors
	// signals gives the caller's, and SIGKILL for its going away.
	signals chan unix.Signal
	// last is the event that ends the caller.
	last *pb.InsideEvent
}

// serve returns when the step, if there was one, is closed.
func (s *session) serve(farEnd string) {
	h, err := s.accept(farEnd)
	if err != nil {
		s.last = refusal(err)
		return
	}
	s.signals = make(chan unix.Signal)
	over := make(chan struct{})
	defer close(over)
	go s.readSignals(over)

	answered := make(chan *pb.InsideAnswer, 1)
	go func() { answered <- h.ask(&pb.InsideQuestion{Request: s.call.GetRequest(), Renew: s.call.GetRenew()}) }()
	var answer *pb.InsideAnswer
	unwanted := make(chan struct{})
	select {
	case answer = <-answered:
		if answer.GetStep() == "" {
			s.last = refusal(fmt.Errorf("the step was not granted: %s", answer.GetRefusal()))
			return
		}
		refusals := make(chan string)
		go func() { refusals <- s.desk.keep(h, answer, s.call.GetRenew(), unwanted) }()
		var cut bool
		s.last, cut = s.run(answer.GetStep())
		close(unwanted)
		if why := <-refusals; cut {
			s.last.Note = []byte("the step ended before the command did: " + cmp.Or(why, "it expired, or was closed or revoked"))
		}
	case sig := <-s.signals:
		s.last = exit(bySignal+int32(sig), "")
		s.end()
		// It may be approved yet, and must then be closed.
		close(unwanted)
		if answer = <-answered; answer.GetStep() != "" {
			s.desk.keep(h, answer, false, unwanted)
		}
	}
}

// end may be repeated.
func (s *session) end() {
	s.stdio.Close()
	tell(s.caller, s.last)
	s.caller.Close()
}

func (s *session) accept(farEnd string) (_ *host, err error) {
	if err := s.caller.SetReadDeadline(time.Now().Add(callerPatience)); err != nil {
		return nil, err
	}
	if s.stdio, err = s.caller.Receive(&s.call); err != nil {
		return nil, err
	}
	switch {
	case len(s.stdio) != streams, len(s.call.GetArgv()) == 0, len(s.call.GetOnTerminal()) > streams,
		slices.ContainsFunc(s.call.GetOnTerminal(), func(fd uint32) bool { return fd >= streams }):
		return nil, errors.New("the call needs a command and three streams")
	case len(s.call.GetRequest()) > layout.MaxInsideRequest:
		return nil, fmt.Errorf("the request is larger than %d KiB", layout.MaxInsideRequest>>10)
	}
	if err := cmp.Or(s.desk.checkStanding(farEnd), s.caller.SetReadDeadline(time.Time{})); err != nil {
		return nil, err
	}
	return s.desk.findHost()
}

func (s *session) readSignals(over <-chan struct{}) {
	for sig := unix.Signal(0); sig != unix.SIGKILL; {
		var call pb.InsideCall
		stray, err := s.caller.Receive(&call)
		stray.Close()
		if sig = unix.Signal(call.GetSignal()); err != nil || unix.SignalName(sig) == "" {
			sig = unix.SIGKILL
		}
		select {
		case s.signals <- sig:
		case <-over:
			return
		}
	}
}

// run also reports whether it was the step's end that killed the command.
func (s *session) run(step string) (_ *pb.InsideEvent, cut bool) {
	within, err := s.desk.scopes.Get(step)
	if err != nil {
		return refusal(err), false
	}
	process, err := s.start(within)
	if code, message, ok := command.ShellFailure(err); ok {
		return exit(code, message), false
	}
	if err != nil {
		return refusal(err), false
	}
	defer process.Tree.Release()
	for {
		select {
		case status := <-process.Exited:
			if status.Signaled() {
				return exit(bySignal+int32(status.Signal()), ""), within.Context().Err() != nil
			}
			return exit(int32(status.ExitStatus()), ""), false
		case sig := <-s.signals:
			if sig == unix.SIGKILL {
				return exit(bySignal+int32(sig), ""), false // closing the step kills all of it
			}
			process.Signal(sig)
		}
	}
}
