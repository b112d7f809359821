package broker

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/control/arms"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func (b *Broker) gates() arms.Gates {
	return arms.Gates{Store: b.Store, Fleet: b.Router.Fleet, Keyring: b.Router.Keyring, Master: b.Catalog.Master}
}

func namesArm(step store.Step) bool { return capability.Names(step.Granted, capability.Robot) }

// addArms finds the arms of what k.step is about to hold, and stores nothing.
// Each gate becomes an upstream with a credential, so the gateway lets only the step's own processes drive.
func (k *books) addArms(h *holding) (err error) {
	switch names := h.terms.Authority.Arms(); {
	case k.step.State != store.StepOpen:
		h.arms, err = arms.Claim(k.ctx, k.tx, k.sandbox.Tenant, k.step, names)
	case len(names) > 0 || namesArm(k.step):
		h.arms, err = arms.Keep(k.ctx, k.tx, k.step.ID, names)
	}
	for _, arm := range h.arms {
		// One that has been removed is refused when the terms are delivered.
		gate, _ := k.tx.Worker(k.ctx, arm.Name)
		host := capability.ArmHost(arm.Name)
		h.terms.Authority, h.credentials[host] = h.terms.Authority.WithGate(arm.Name), k.gates().Credential(arm)
		h.terms.Upstreams[host] = grant.Upstream{Origin: "https://" + gate.Address, CAPEM: []byte(arm.RootCertificate), Private: true}
	}
	return err
}

// release takes a step's arms from it. The cause is how the step ends.
func (b *Broker) release(ctx context.Context, step store.Step, cause store.StepState) error {
	if !namesArm(step) {
		return nil
	}
	held, err := b.Store.HeldArms(ctx, step.ID)
	var all errgroup.Group
	for _, arm := range held {
		all.Go(func() error { return b.gates().Release(ctx, arm, cause) })
	}
	return cmp.Or(err, all.Wait())
}

// confirmEnded is for a step that has ended. If it did so with its sandbox, its arms may not be at rest yet.
func (b *Broker) confirmEnded(ctx context.Context, step store.Step) (store.Step, error) {
	return step, b.release(context.WithoutCancel(ctx), step, endingOf(step))
}

// endingOf returns how a step ends, or has ended.
func endingOf(step store.Step) store.StepState {
	switch {
	case step.RevokedBy != "":
		return store.StepRevoked
	case !time.Now().Before(step.ExpiresAt):
		return store.StepExpired
	}
	return store.StepClosed
}

// ReleaseArms returns when the arms of the steps that are ending are at rest.
// It is for steps that end with their sandbox, and not one by one.
func (b *Broker) ReleaseArms(ctx context.Context, ending func(store.Step) bool) error {
	held, err := b.Store.HeldArms(ctx, "")
	var all errgroup.Group
	for _, arm := range held {
		all.Go(func() error {
			step, err := b.Store.Step(ctx, arm.Step)
			if err != nil || !ending(step) {
				return err
			}
			return b.gates().Release(ctx, arm, endingOf(step))
		})
	}
	return cmp.Or(err, all.Wait())
}
