package control

import (
	"context"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/quota"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// RotateKey replaces one of the installation's own keys, and returns the new one's ID.
func (p *Plane) RotateKey(ctx context.Context, caller access.Caller, purpose string, withdraw bool) (string, error) {
	if err := caller.RequireOperator("rotate signing keys"); err != nil {
		return "", err
	}
	return p.Keyring.Rotate(ctx, keyring.Rotation{
		Purpose: purpose, Withdraw: withdraw,
		Delivered: func(ctx context.Context, version int64) error { return p.awaitKeys(ctx, purpose, version) },
		Record: func(tx store.Tx, kind ledger.Kind, details ...string) error {
			return caller.Record(context.WithoutCancel(ctx), tx, caller.Tenant, kind, purpose, details...)
		},
	})
}

// awaitKeys returns when workers have a version of the keyring, and the other replicas and services have had time to fetch it.
func (p *Plane) awaitKeys(ctx context.Context, purpose string, version int64) error {
	// A service that meets a key it does not know asks for the published ones at most this often.
	const patience, servicesPause = 15 * time.Second, 5 * time.Second
	if p.store.Shared() && purpose != keyring.ForGrants {
		time.Sleep(3 * sweepInterval)
	}
	if purpose == keyring.ForTokens {
		time.Sleep(servicesPause)
	}
	if purpose != keyring.ForGrants && purpose != keyring.ForCluster {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.Fleet.AwaitKeys(ctx, version)
}

// Admit holds an authenticated call to its tenant's limits, until ctx ends. The call is to be made with the returned context.
func (p *Plane) Admit(ctx context.Context, caller access.Caller, kind quota.Kind) (context.Context, error) {
	ctx, err := p.Quotas.Admit(ctx, caller, kind)
	p.Telemetry.Admitted(ctx, caller, err)
	if ends := caller.SessionEnds; !ends.IsZero() {
		// A stream must not outlast its session.
		bounded, cancel := context.WithDeadline(ctx, ends)
		context.AfterFunc(ctx, cancel)
		return bounded, err
	}
	return ctx, err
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
	return p.Fleet.NewToken(ctx, caller)
}
