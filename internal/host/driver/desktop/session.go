package desktop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

const (
	displayScope = "display"
	crashed      = "the desktop has crashed, and its apps are gone; the next action starts a new one"
	// callPatience bounds every call to the display but its start, which takes long on a busy worker and ends with its caller.
	callPatience = time.Minute
)

// session is one life of the display. But for fail, its methods are called in turn.
type session struct {
	annex driver.Guest
	// ctx ends with the reason for which the display is of no more use.
	ctx  context.Context
	fail context.CancelCauseFunc
	line screen.Line
	// apps have a scope each, and there the socket of this display number.
	apps map[string]int
}

func newSession(annex driver.Guest) *session {
	s := &session{annex: annex, apps: map[string]int{}}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	return s
}

func (s *session) failIfSlow() (stop func() bool) {
	return time.AfterFunc(callPatience, func() { s.fail(errors.New("it stopped answering")) }).Stop
}

// start has decide answer the display's questions for as long as that lasts.
func (s *session) start(decide func(screen.Transfer) bool) error {
	_, err := s.annex.Scopes().OpenScope(s.ctx, &pb.OpenScopeRequest{Step: displayScope, Files: []*pb.FileRule{
		{Path: screen.SocketDir, Read: true, Write: true}, {Path: screen.SharedDir, Read: true, Write: true},
	}})
	if err != nil {
		return err
	}
	go func() { s.fail(s.runDisplay()) }()
	if s.line, err = s.dial(); err != nil {
		return err
	}
	questions, err := s.dial()
	if err != nil {
		return err
	}
	go func() {
		for {
			var transfer screen.Transfer
			if questions.Receive(&transfer) != nil || questions.Send(decide(transfer)) != nil {
				return
			}
		}
	}()
	_, err = s.call(screen.Request{Op: screen.Start})
	return err
}

// runDisplay returns why the display ended.
func (s *session) runDisplay() error {
	events, err := s.annex.Commands(displayScope).Run(s.ctx, &pb.RunRequest{Command: rand.Text(), Argv: []string{layout.BinDir + "/" + screen.Tool}})
	if err != nil {
		return err
	}
	defer events.Close()
	said := ""
	for events.Receive() {
		if said = fmt.Sprintf("%.500s", said+string(events.Msg().GetOutput().GetData())); events.Msg().GetExit() != nil {
			return errors.New(strings.TrimSpace(strings.TrimPrefix(said, screen.Tool+":")))
		}
	}
	return errors.Join(errors.New("its guest stopped"), events.Err())
}

func (s *session) dial() (screen.Line, error) {
	for {
		if conn, err := s.annex.Dial(s.ctx, screen.Tool); err == nil {
			context.AfterFunc(s.ctx, func() { conn.Close() })
			return screen.NewLine(conn), nil
		}
		if sleep(s.ctx, 10*time.Millisecond) != nil {
			return screen.Line{}, context.Cause(s.ctx)
		}
	}
}

// call is not cut short by its caller's end, which would leave the server grabbed.
func (s *session) call(request screen.Request) (reply screen.Reply, err error) {
	if s.ctx.Err() != nil {
		return reply, context.Cause(s.ctx)
	}
	if request.Op != screen.Start {
		defer s.failIfSlow()()
	}
	if err := s.line.Call(request, &reply); err != nil {
		_ = sleep(s.ctx, time.Second) // the display's last words say more
		s.fail(err)
		return reply, context.Cause(s.ctx)
	}
	if reply.Error != "" {
		return reply, fmt.Errorf("%.500s", reply.Error)
	}
	return reply, nil
}

// close returns when the display and its apps are dead.
func (s *session) close(ctx context.Context) error {
	_, err := s.annex.Scopes().CloseScope(ctx, &pb.CloseScopeRequest{Step: displayScope})
	for app := range s.apps {
		_, appErr := s.annex.Scopes().CloseScope(ctx, &pb.CloseScopeRequest{Step: scopeOf(app)})
		err = errors.Join(err, appErr)
	}
	return err
}

// withDisplay starts the display if need be. One that has failed is ended and reported, once.
func (t *task) withDisplay(work func() error) error {
	if err := t.takeTurn(t.ctx); err != nil {
		return err
	}
	defer t.endTurn()
	if err := t.requireStep(); err != nil {
		return err
	}
	outcome := crashed
	if t.display = t.session.Load(); t.display == nil {
		t.display = newSession(t.Annex)
		t.session.Store(t.display)
		// Nothing is lost with a display that has yet to start, and a step's end must not wait for it.
		stop := context.AfterFunc(t.ctx, func() { t.display.fail(t.ctx.Err()) })
		if err := t.display.start(t.decideTransfer); !stop() || err != nil {
			t.display.fail(err)
			outcome = "the desktop did not start"
		}
	}
	if t.display.ctx.Err() == nil {
		if err := work(); t.display.ctx.Err() == nil {
			return err
		}
	}
	closing, cancel := context.WithTimeout(context.Background(), callPatience)
	defer cancel()
	if err := t.display.close(closing); err != nil {
		return fmt.Errorf("the desktop's guest has failed, which ends the sandbox with this step: %w", err)
	}
	if outcome != crashed || t.requireStep() == nil { // else nobody hears of it, and the next caller must
		t.session.Store(nil)
	}
	return problemf(http.StatusServiceUnavailable, "desktop_failed", "%s: %.500s", outcome, context.Cause(t.display.ctx))
}

func sleep(ctx context.Context, duration time.Duration) error {
	if duration > 0 {
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
