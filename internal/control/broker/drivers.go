package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/wire/relay"
)

// requireFreeDrivers refuses k.step a browser or a desktop that another step of its sandbox holds.
func (k *books) requireFreeDrivers(granted []capability.Capability) error {
	for _, kind := range []capability.Type{capability.Browser, capability.Desktop} {
		if !capability.Names(granted, kind) {
			continue
		}
		live, err := k.tx.LiveSteps(k.ctx, k.run.ID, k.sandbox.ID())
		if err != nil {
			return err
		}
		for _, other := range live {
			if other.ID != k.step.ID && other.Holds(time.Now()) && capability.Names(other.Granted, kind) {
				return fault.New(fault.Conflict, "step %s holds the %s; close it first", other.ID, kind)
			}
		}
	}
	return nil
}

// Drive opens a connection to a sandbox's driver for use, on which that speaks HTTP. It is closed when its execution has been replaced.
func (b *Broker) Drive(ctx context.Context, caller access.Caller, sandbox, step string, kind capability.Type, use func(context.Context, relay.Tunnel)) error {
	target, err := b.Enter(ctx, caller, sandbox, step)
	if err == nil {
		err = target.Recheck(ctx)
	}
	if err != nil {
		return err
	}
	// Nothing of the caller's is sent before the connection stands, so opening it can be repeated.
	return target.Do(ctx, router.Repeatable, func(ctx context.Context, link router.Link) error {
		tunnel, err := link.Drive(ctx, kind)
		if err == nil {
			defer tunnel.Close()
			defer context.AfterFunc(ctx, func() { tunnel.Close() })()
			use(ctx, tunnel)
		}
		return err
	})
}

// WhyCut says why a driver's connection broke, or nil if its step still holds. A revocation cuts before it is on record, so this waits a moment.
func (b *Broker) WhyCut(ctx context.Context, caller access.Caller, sandbox, step string) (cause error) {
	const patience = 3 * time.Second
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := b.Store.Await(waiting, func() (bool, error) {
		_, cause = b.Enter(ctx, caller, sandbox, step)
		return cause != nil, nil
	})
	return cmp.Or(cause, err)
}
