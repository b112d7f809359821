package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/control/lifecycle"
)

const sweepInterval = 500 * time.Millisecond

// Sweep records what has run out, and finishes what a crash interrupted, until ctx ends.
// Hosts keep deadlines themselves, so nothing is allowed for longer if this is late.
func (p *Plane) Sweep(ctx context.Context) {
	var (
		jobs sync.WaitGroup
		busy sync.Map
	)
	defer jobs.Wait()
	report := func(err error, subject string) {
		if err != nil && ctx.Err() == nil {
			p.Log.Warn("the sweep will try again", "subject", subject, "error", err)
		}
	}
	// Each job has a goroutine, so that one stalled sandbox delays no other's.
	begin := func(id string, job func() error) {
		if _, taken := busy.LoadOrStore(id, nil); !taken {
			jobs.Go(func() {
				defer busy.Delete(id)
				report(job(), id)
			})
		}
	}
	for ticks := time.Tick(sweepInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := time.Now()
		steps, stepsErr := p.store.OverdueSteps(ctx, now)
		for _, step := range steps {
			begin(step.ID, func() error { return p.Steps.Finish(ctx, step) })
		}
		sandboxes, sandboxesErr := p.store.SandboxesToStop(ctx, now, now.Add(-2*lifecycle.StartTimeout))
		for _, sandbox := range sandboxes {
			begin(sandbox.ID(), func() error { return p.Sandboxes.Stop(ctx, sandbox) })
		}
		if p.webhook != nil {
			unannounced, err := p.webhook.Due(ctx, p.store)
			report(err, "store")
			for _, step := range unannounced {
				begin("webhook for "+step.ID, func() error { return p.webhook.Announce(ctx, p.store, step) })
			}
		}
		behind, behindErr := p.store.RunsBehindTheirLabels(ctx)
		for _, run := range behind {
			begin(run.ID, func() error { return p.Steps.Requalify(ctx, run.ID) })
		}
		report(errors.Join(stepsErr, sandboxesErr, behindErr, p.Keyring.Retire(ctx, now)), "store")
	}
}
