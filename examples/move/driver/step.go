package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

const triesPerMove = 2

// step may make fewer requests than it tries to.
type step struct {
	*demo
	opened       client.Step
	limit, tries int64
}

func (d *demo) openStep(ctx context.Context, limit int64) (*step, error) {
	counting := client.HTTP("GET", "counter.internal", "/")
	counting.MaxRequests = &limit
	opened, err := d.OpenStep(ctx, d.sandbox.ID, client.StepRequest{Step: "count", Capabilities: []client.Capability{counting}, TTLSeconds: 1800})
	return &step{demo: d, opened: opened, limit: limit}, err
}

func (s *step) spend(ctx context.Context) error {
	for range triesPerMove {
		want := "200"
		if s.tries++; s.tries > s.limit {
			want = "403"
		}
		result, err := s.Exec(ctx, s.sandbox.ID, client.ExecRequest{
			Argv: []string{"curl", "-sS", "-o", "/dev/null", "-w", "%{http_code}", "http://counter.internal/"}, Step: client.StepChoice{ID: s.opened.ID},
		})
		if err != nil {
			return fmt.Errorf("the step's request %d: %w", s.tries, err)
		}
		if result.Stdout != want {
			return fmt.Errorf("the step's request %d, of %d allowed, got %s: %s%+v", s.tries, s.limit, result.Stdout, result.Stderr, result.Denials)
		}
	}
	return nil
}

func (s *step) verify(ctx context.Context) error {
	switch now, err := s.Step(ctx, s.opened.ID); {
	case err != nil:
		return err
	case now.State != "open" || !now.ExpiresAt.Equal(s.opened.ExpiresAt):
		return fmt.Errorf("the step was open until %s, and is %s until %s", s.opened.ExpiresAt, now.State, now.ExpiresAt)
	case s.arrived.Load() != s.limit:
		return fmt.Errorf("the service got %d requests, of %d allowed", s.arrived.Load(), s.limit)
	}
	return nil
}

// outlastStep shows that a deadline is kept in the sandbox too: a process notes the time until it is killed.
func (d *demo) outlastStep(ctx context.Context) error {
	const slack = 500 * time.Millisecond
	short, err := d.OpenStep(ctx, d.sandbox.ID, client.StepRequest{Step: "short", TTLSeconds: 8})
	if err != nil {
		return err
	}
	result, err := d.Exec(ctx, d.sandbox.ID, client.ExecRequest{
		Argv: []string{"sh", "-c", "while date +%s%3N; do sleep 0.2; done"}, Step: client.StepChoice{ID: short.ID},
	})
	if err != nil {
		return fmt.Errorf("the short step: %w", err)
	}
	var last int64
	for line := range strings.Lines(result.Stdout) {
		last, _ = strconv.ParseInt(strings.TrimSpace(line), 10, 64) // zero fails below
	}
	if !result.StepEnded || last == 0 || time.Until(short.ExpiresAt) > slack || time.UnixMilli(last).Sub(short.ExpiresAt) > slack {
		return fmt.Errorf("the short step was open until %s, and its process ran until %s: %+v", short.ExpiresAt, time.UnixMilli(last), result.Exit)
	}
	return nil
}
