package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// Serve speaks HTTP with one command of a step, or with a caller that has named the step, until the connection or ctx ends.
func (s *Seat) Serve(ctx context.Context, step, command string, conn net.Conn) {
	server := http.Server{Handler: s.refusal(step, command), ErrorLog: relay.Quiet, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	tenure, places := ctx, s.refusals
	if h := s.admit(step); h != nil {
		defer h.serving.Done()
		server.Handler, tenure, places = s.driver, h.ctx, s.connections
	}
	served, cancel := context.WithCancel(context.WithValue(tenure, commandKey{}, command))
	only := &onlyConnection{Conn: conn, ctx: served, cancel: cancel}
	defer only.Close()
	defer context.AfterFunc(ctx, cancel)()
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	default:
		return
	}
	server.BaseContext = func(net.Listener) context.Context { return served }
	_ = server.Serve(only) // it ends with the connection
}

// admit counts a connection of the step's, if that is the holder.
func (s *Seat) admit(step string) *holder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.holder; h != nil && h.step == step && h.ctx.Err() == nil {
		h.serving.Add(1)
		return h
	}
	return nil
}

func (s *Seat) refusal(step, command string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		denial := &capability.Denial{Code: capability.CodeNotGranted, Reason: fmt.Sprintf("the caller is in no step that holds the %[1]s: ask for one with a %[1]s capability", s.kind)}
		action := ledger.Action{Command: command, Protocol: string(s.kind), Method: "connect", Code: denial.Code, Reason: denial.Reason}
		_ = s.record(ledger.Observation{Kind: ledger.Denial, Step: step, Action: action}) // it is refused either way
		w.Header().Set("Connection", "close")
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
