package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
)

// The states of a step that the commands act on.
const (
	statePending = "pending"
	stateOpen    = "open"
	stateDenied  = "denied"
	stateRevoked = "revoked"
)

func announcePending(notes *display.Printer, step client.Step) {
	notes.Linef("writ: a step waits for approval until %s; to see and decide it: writ approve %s", display.Time(step.ExpiresAt), step.ID)
}

// obtainStep returns the job's step once it is open.
func (a *app) obtainStep(ctx context.Context, c *client.Client, sandbox string, j job) (client.Step, error) {
	step, err := c.OpenStep(ctx, sandbox, toAPI(*j.step))
	if err != nil {
		return step, fmt.Errorf("the step was not granted: %w", err)
	}
	if step.State != statePending {
		return step, nil
	}
	if !j.questioned {
		announcePending(a.notes, step)
	}
	decided, err := awaitDecision(ctx, c, step)
	switch {
	case err != nil: // nobody should approve what nothing waits for
		return step, errors.Join(err, closeStep(ctx, c, step.ID))
	case decided.State != stateOpen:
		return decided, errors.New(verdict(decided))
	}
	return decided, nil
}

func awaitDecision(ctx context.Context, c *client.Client, step client.Step) (_ client.Step, err error) {
	for step.State == statePending && err == nil {
		step, err = c.AwaitStep(ctx, step.ID, client.MaxWait)
	}
	return step, err
}

// verdict says what became of a step that was pending.
func verdict(step client.Step) string {
	var by, note string
	if e := step.Escalation; e != nil {
		if e.DecidedBy != "" {
			by = " by " + e.DecidedBy
		}
		if e.Note != "" {
			note = ": " + e.Note
		}
	}
	switch step.State {
	case stateOpen:
		return fmt.Sprintf("step %s was approved%s, until %s", step.ID, by, display.Time(step.ExpiresAt))
	case stateDenied:
		return fmt.Sprintf("step %s was denied%s%s", step.ID, by, note)
	}
	return fmt.Sprintf("step %s waits no more: it is %s%s", step.ID, step.State, note)
}
