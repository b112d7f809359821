package control

import (
	"context"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// RotateGrantKey replaces the key that signs grants, and returns the new one's ID.
func (p *Plane) RotateGrantKey(ctx context.Context, caller access.Caller) (string, error) {
	if err := caller.RequireOperator("rotate signing keys"); err != nil {
		return "", err
	}
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.Keyring.Rotate(ctx, p.Fleet.AwaitKeys)
}

// Workers lists the workers, without the pods that have been let go.
func (p *Plane) Workers(ctx context.Context, caller access.Caller) ([]store.Worker, error) {
	if err := caller.RequireOperator("list workers"); err != nil {
		return nil, err
	}
	workers, err := p.store.Workers(ctx)
	return slices.DeleteFunc(workers, store.Worker.Dismissed), err
}

// Unenforced names the limits that a worker cannot enforce, as far as that is known.
func (p *Plane) Unenforced(ctx context.Context, worker string) []string {
	found, _ := p.store.Worker(ctx, worker)
	return found.Unenforced
}

// NewJoinToken returns a token that admits one worker.
func (p *Plane) NewJoinToken(ctx context.Context, caller access.Caller) (token string, expiresAt time.Time, err error) {
	if err := caller.RequireOperator("admit workers"); err != nil {
		return "", time.Time{}, err
	}
	return p.Fleet.NewToken(ctx)
}
