package control

import (
	"cmp"
	"context"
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

// Worker is a worker with what has been placed on it.
type Worker struct {
	store.Worker
	Load store.Load
}

// Workers lists the workers.
func (p *Plane) Workers(ctx context.Context, caller access.Caller) ([]Worker, error) {
	if err := caller.RequireOperator("list workers"); err != nil {
		return nil, err
	}
	found, foundErr := p.store.Workers(ctx)
	loads, loadsErr := p.store.Loads(ctx, "")
	var workers []Worker
	for _, worker := range found {
		workers = append(workers, Worker{worker, loads[worker.Name]})
	}
	return workers, cmp.Or(foundErr, loadsErr)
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
