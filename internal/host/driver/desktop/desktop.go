// Package desktop is the driver of a sandbox's X display. It decides and records each action, and has the annex perform it.
package desktop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/host/driver"
	"github.com/writ-sandbox/writ/internal/host/driver/desktop/action"
	"github.com/writ-sandbox/writ/internal/wire/screen"
)

// releasePatience is how long the display has to let go of a step before it is ended.
const releasePatience = 5 * time.Second

// Desktop is a driver.Driver.
type Desktop struct {
	driver.Surroundings
	// evidence paces the screenshots of denials.
	evidence *rate.Limiter
	// turn is full through each action.
	turn chan struct{}
	// session is nil until the first action, and after a failure. It changes only in turn.
	session atomic.Pointer[session]

	mu     sync.Mutex
	holder *holder
}

// holder is replaced whole.
type holder struct {
	step      string
	authority capability.Authority
}

// New is a driver.New.
func New(surroundings driver.Surroundings) driver.Driver {
	return &Desktop{Surroundings: surroundings, evidence: rate.NewLimiter(rate.Every(2*time.Second), 8), turn: make(chan struct{}, 1)}
}

func (d *Desktop) setHolder(h *holder) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holder = h
}

// held returns a holder with no authority between steps.
func (d *Desktop) held() holder {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.holder == nil {
		return holder{}
	}
	return *d.holder
}

// Hold implements driver.Driver.
func (d *Desktop) Hold(step string, authority capability.Authority) {
	d.setHolder(&holder{step, authority})
}

// Release lifts keys and buttons and empties the clipboard. A display that does not confirm that is ended, with its apps.
func (d *Desktop) Release(ctx context.Context) error {
	d.setHolder(nil)
	defer time.AfterFunc(releasePatience, func() {
		if s := d.session.Load(); s != nil {
			s.fail(errors.New("it was too slow to let go of a step"))
		}
	}).Stop()
	if err := d.takeTurn(ctx); err != nil {
		return err
	}
	defer d.endTurn()
	s := d.session.Load()
	if s == nil {
		return nil
	}
	if _, err := s.call(screen.Request{Op: screen.Reset}); err != nil {
		s.fail(err)
		return s.close(ctx) // the next action is told
	}
	return nil
}

func (d *Desktop) takeTurn(ctx context.Context) error {
	select {
	case d.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *Desktop) endTurn() { <-d.turn }

// result has the latest of each thing that a request's actions have returned. It is client.DesktopResult.
type result struct {
	Screenshot []byte   `json:"screenshot,omitempty"`
	Coordinate []int    `json:"coordinate,omitempty"`
	Text       *string  `json:"text,omitempty"`
	Windows    []window `json:"windows,omitzero"`
}

// problem is an error that the caller is told as it is.
type problem struct {
	status int
	capability.Denial
}

func (p *problem) Error() string { return p.Reason }

func problemf(status int, code, format string, args ...any) *problem {
	return &problem{status, capability.Denial{Code: code, Reason: fmt.Sprintf(format, args...)}}
}

func conflictf(format string, args ...any) *problem {
	return problemf(http.StatusConflict, "conflict", format, args...)
}

var errStepEnded = problemf(http.StatusConflict, "step_ended", "the step has ended")

func (d *Desktop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t := &task{Desktop: d, ctx: r.Context(), step: d.held().step, command: driver.Command(r.Context())}
	if err := t.serve(r); err != nil {
		told, ok := errors.AsType[*problem](err)
		if !ok && t.ctx.Err() != nil {
			told = errStepEnded
		} else if !ok {
			told = problemf(http.StatusServiceUnavailable, "unavailable", "%.500s", err)
		}
		driver.WriteProblem(w, told.status, &told.Denial)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(t.result) // the caller may have gone
}

func (t *task) serve(r *http.Request) error {
	if r.Method != http.MethodPost || r.URL.Path != screen.ActionsPath {
		return problemf(http.StatusNotFound, "not_found", "POST an action, or a list of them, to %s", screen.ActionsPath)
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, screen.MaxActionBytes+1))
	if err != nil {
		return err
	}
	if len(body) > screen.MaxActionBytes {
		return t.refuse(problemf(http.StatusRequestEntityTooLarge, "too_large", "actions are limited to %d KiB", screen.MaxActionBytes>>10))
	}
	actions, err := action.Parse(body)
	if err != nil {
		return t.refuse(problemf(http.StatusBadRequest, "invalid_request", "%v", err))
	}
	for i, a := range actions {
		if err := t.perform(a); err != nil {
			if told, ok := errors.AsType[*problem](err); ok && len(actions) > 1 {
				numbered := *told
				numbered.Reason = fmt.Sprintf("action %d of %d: %s", i+1, len(actions), told.Reason)
				return &numbered
			}
			return err
		}
	}
	return nil
}
