package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// holdStep keeps a step open, if it is to be renewed, until release closes it.
func holdStep(ctx context.Context, c *client.Client, step client.Step, renew bool) (release func() error) {
	var lapse error
	stop := func() {}
	// To renew an escalated step is to escalate again, which is not for a timer to do.
	if renew && step.Escalation == nil {
		stop = inBackground(ctx, func(ctx context.Context) { lapse = renewUntilDone(ctx, c, step) })
	}
	return func() error {
		stop()
		return errors.Join(lapse, closeStep(ctx, c, step.ID))
	}
}

func closeStep(ctx context.Context, c *client.Client, id string) error {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	if _, err := c.CloseStep(ctx, id); err != nil && !hasEnded(err) {
		return fmt.Errorf("close the step: %w", err)
	}
	return nil
}

func hasEnded(err error) bool {
	return slices.Contains([]string{"step_ended", "sandbox_ended", "run_revoked", "not_found"}, client.ErrorCode(err))
}

// renewUntilDone leaves time for a second try before each deadline. It returns the failure of the last try.
func renewUntilDone(ctx context.Context, c *client.Client, step client.Step) (failure error) {
	// Both times are the server's, so this machine's clock does not matter.
	interval := max(step.ExpiresAt.Sub(step.CreatedAt)/3, time.Millisecond)
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return failure
		case <-ticks.C:
		}
		renewed, err := c.RenewStep(ctx, step.ID, client.Renewal{})
		switch {
		case ctx.Err() != nil || hasEnded(err):
			return failure
		case client.ErrorCode(err) == "budget_exhausted":
			failure = fmt.Errorf("the run's budget refused to renew the step: %w", err)
		case err != nil:
			failure = fmt.Errorf("renew the step: %w", err)
		case renewed.Escalation != nil:
			return nil
		default:
			failure = nil
		}
	}
}

// howStepEnded completes "the step ...".
func howStepEnded(ctx context.Context, c *client.Client, id string) string {
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	step, err := c.Step(ctx, id)
	switch {
	case err != nil:
		return "ended"
	case step.State == stateRevoked || step.State == "closed":
		return "was " + step.State
	case step.Escalation != nil:
		return "expired (an escalated step is not renewed)"
	}
	return "expired"
}
