package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const sweepInterval = 500 * time.Millisecond

// sweep gives each job a goroutine, so that one stalled sandbox delays no other's.
type sweep struct {
	*Plane
	ctx  context.Context
	jobs sync.WaitGroup
	busy sync.Map
}

// Sweep records what has run out, and finishes what a crash interrupted, until Stop. Every replica sweeps.
// Hosts keep deadlines and leases themselves, so nothing is allowed for longer if this is late.
func (p *Plane) Sweep() {
	s := sweep{Plane: p, ctx: p.life}
	defer s.jobs.Wait()
	for ticks := time.Tick(sweepInterval); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
			s.look()
		}
	}
}

// SweepOnce makes one pass in Sweep's stead, and waits for its jobs.
func (p *Plane) SweepOnce() {
	s := sweep{Plane: p, ctx: p.life}
	s.look()
	s.jobs.Wait()
}

func (s *sweep) look() {
	ctx, now := s.ctx, time.Now()
	s.report("store", errors.Join(
		s.Keyring.Refresh(ctx), s.Keyring.Retire(ctx, now), s.Fleet.Review(ctx, lifecycle.GiveUp), s.routes.ReviewLeases(ctx),
	))
	s.begin("snapshots", func() error { return s.unlessHeld(s.Sandboxes.Collect) })
	s.begin("templates", func() error { return s.unlessHeld(s.Templates.Collect) })
	if s.retention != nil {
		s.begin("retention", func() error { return s.retention.Collect(ctx) })
	}
	if pods := s.Intake.Pods; pods != nil {
		s.begin("pods", func() error { return pods.Tend(ctx) })
	}

	orphans, orphansErr := s.Sandboxes.Orphans(ctx)
	for _, sandbox := range orphans {
		s.begin("operation of "+sandbox.ID(), func() error { return s.Sandboxes.Adopt(ctx, sandbox) })
	}
	s.begin("arms", func() error {
		return s.Steps.ReleaseArms(ctx, func(step store.Step) bool { return !step.Holds(now) })
	})
	steps, stepsErr := s.store.OverdueSteps(ctx, now)
	for _, step := range steps {
		s.begin(step.ID, func() error { return s.Steps.Finish(ctx, step) })
	}
	sandboxes, sandboxesErr := s.store.SandboxesToStop(ctx, now)
	for _, sandbox := range sandboxes {
		s.begin(sandbox.ID(), func() error { return s.Sandboxes.Expire(ctx, sandbox) })
	}
	timedOut, timedOutErr := s.store.TimedOutSandboxes(ctx, now)
	for _, sandbox := range timedOut {
		s.begin(sandbox.ID(), func() error { return s.Sandboxes.TimeOut(ctx, sandbox.ID()) })
	}
	behind, behindErr := s.store.RunsBehindTheirLabels(ctx)
	for _, run := range behind {
		s.begin(run.ID, func() error { return s.Steps.Requalify(ctx, run.ID) })
	}
	if s.webhook != nil {
		unannounced, err := s.webhook.Due(ctx, s.store)
		s.report("store", err)
		for _, step := range unannounced {
			s.begin("webhook for "+step.ID, func() error { return s.webhook.Announce(ctx, s.store, step) })
		}
	}
	s.report("store", errors.Join(orphansErr, stepsErr, sandboxesErr, timedOutErr, behindErr))
}

// unlessHeld removes nothing that a backup may have yet to read.
func (s *sweep) unlessHeld(collect func(context.Context) error) error {
	if until, err := s.store.CollectionHeldUntil(s.ctx); err != nil || time.Now().Before(until) {
		return err
	}
	return collect(s.ctx)
}

func (s *sweep) begin(id string, job func() error) {
	if _, taken := s.busy.LoadOrStore(id, nil); !taken {
		s.jobs.Go(func() {
			defer s.busy.Delete(id)
			s.report(id, job())
		})
	}
}

func (s *sweep) report(subject string, err error) {
	if err != nil && s.ctx.Err() == nil {
		s.Log.Warn("the sweep will try again", "subject", subject, "error", err)
	}
}
