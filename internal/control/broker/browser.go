package broker

import (
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// BrowserStep returns the step that holds a sandbox's browser, if the caller's own key asked for it.
func (b *Broker) BrowserStep(ctx context.Context, caller access.Caller, sandbox store.Sandbox) (string, error) {
	live, err := b.Store.LiveSteps(ctx, sandbox.Run, sandbox.ID())
	if err != nil {
		return "", err
	}
	for _, step := range live {
		if step.AskedBy == caller.ID && step.Holds(time.Now()) && capability.Names(step.Granted, capability.Browser) {
			return step.ID, nil
		}
	}
	return "", fault.New(fault.Conflict, "no step of this key's holds the browser: open one with a browser capability")
}
