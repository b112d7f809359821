package router

import (
	"context"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// answerPatience is how long a call that cannot be repeated is left to be answered, though its execution has been replaced.
// That answer is a refusal, or came before the replacement, and without it the call's outcome would be unknown.
const answerPatience = 5 * time.Second

// lease binds a call, for as long as it lasts, to an epoch.
type lease struct {
	epoch       identity.Route
	sparedUntil time.Time
	cancel      context.CancelFunc
}

type leases struct{ held sync.Map }

func (l *leases) take(ctx context.Context, route identity.Route, replay Replay) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	taken := &lease{epoch: route.Epoch(), cancel: cancel}
	if replay == Once {
		taken.sparedUntil = time.Now().Add(answerPatience)
	}
	l.held.Store(taken, nil)
	return ctx, func() {
		l.held.Delete(taken)
		cancel()
	}
}

// ReviewLeases stops the calls to executions that have been replaced, which a silent worker would leave hanging.
func (r *Router) ReviewLeases(ctx context.Context) error {
	// A lease that is taken after this may be for an execution that the reading misses.
	var held []*lease
	for taken := range r.leases.held.Range {
		held = append(held, taken.(*lease)) //nolint:forcetypeassert // take stores nothing else
	}
	var sandboxes []string
	for _, taken := range held {
		sandboxes = append(sandboxes, taken.epoch.Sandbox)
	}
	current, err := r.Store.Epochs(ctx, sandboxes...)
	for _, taken := range held {
		if err == nil && !current[taken.epoch] && time.Now().After(taken.sparedUntil) {
			taken.cancel()
			r.CancelledLeases.Add(1)
		}
	}
	return err
}

// HeldLeases counts the calls and streams that are under way.
func (r *Router) HeldLeases() (count int64) {
	for range r.leases.held.Range {
		count++
	}
	return count
}
