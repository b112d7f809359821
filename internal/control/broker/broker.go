// Package broker decides on steps, and keeps runs' budgets. A decision is made
// and recorded in one transaction, before a host or the caller learns of it.
package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
)

// MaxLiveSteps is how many steps of one sandbox may be open or pending.
const MaxLiveSteps = 64

// Broker is the steps of every tenant.
type Broker struct {
	Store   *store.Store
	Catalog catalog.Catalog
	Router  *router.Router
	Terms   *terms.Cache
}

// Open grants a request whole, refuses it, or leaves it pending.
func (b *Broker) Open(ctx context.Context, caller access.Caller, sandboxID string, request policy.Request) (store.Step, error) {
	sandbox, err := caller.FindSandbox(ctx, b.Store.Reader, sandboxID, access.ToUse)
	if err != nil {
		return store.Step{}, err
	}
	asleep := b.Router.Wake(ctx, sandbox, caller.Name)
	return b.decide(ctx, sandbox, func(k *books) error {
		k.begin(caller, request)
		return k.answer(caller, request, cmp.Or(asleep, k.requireRoom(caller)), k.terms.Decide)
	})
}

// Renew decides an open step's request again. A TTL of zero means the request's own.
func (b *Broker) Renew(ctx context.Context, caller access.Caller, id string, ttlSeconds int) (store.Step, error) {
	_, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil {
		return store.Step{}, err
	}
	return b.decide(ctx, sandbox, func(k *books) (err error) {
		if k.step, err = k.tx.Step(ctx, id); err != nil {
			return err
		}
		request := k.step.Request
		request.TTLSeconds = cmp.Or(ttlSeconds, request.TTLSeconds)
		obstacle := cmp.Or(router.RequireLive(k.sandbox), requireHolding(k.step))
		if obstacle == nil && k.step.Borrower != nil {
			obstacle = fault.New(fault.Conflict, "a loan is not renewed; the next held request asks again")
		}
		return k.answer(caller, request, obstacle, k.terms.Decide)
	})
}

// Find returns a step, once it is not pending or the wait is over. One past its deadline has its end recorded first.
func (b *Broker) Find(ctx context.Context, caller access.Caller, id string, wait time.Duration) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToRead)
	if err != nil {
		return store.Step{}, err
	}
	if step, err = b.awaitDecision(ctx, id, wait); err != nil || !step.State.Live() || step.Holds(time.Now()) || step.Waits(time.Now()) {
		return step, err
	}
	return b.end(ctx, sandbox, step, "", "")
}

func (b *Broker) awaitDecision(ctx context.Context, id string, wait time.Duration) (step store.Step, err error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err = b.Store.Await(waiting, func() (bool, error) {
		step, err = b.Store.Step(ctx, id)
		return step.State != store.StepPending || wait == 0, err
	})

	return step, err
}

// List returns a sandbox's steps.
func (b *Broker) List(ctx context.Context, caller access.Caller, sandbox string, page store.Page) ([]store.Step, error) {
	if _, err := caller.FindSandbox(ctx, b.Store.Reader, sandbox, access.ToRead); err != nil {
		return nil, err
	}
	return b.Store.Steps(ctx, sandbox, page)
}

// Enter authorises the use of a sandbox as one of its open steps, or as standing if stepID is empty.
func (b *Broker) Enter(ctx context.Context, caller access.Caller, sandboxID, stepID string) (*router.Target, error) {
	target, err := b.Router.Enter(ctx, caller, sandboxID)
	if err != nil || stepID == "" {
		return &target, err
	}
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, stepID, access.ToUse)
	switch {
	case err != nil:
	case step.Sandbox != sandboxID:
		err = fault.New(fault.NotFound, "the step was opened for another sandbox")
	case step.Borrower != nil:
		err = fault.New(fault.Conflict, "the step is a loan to one command")
	default:
		target.Sandbox, target.Step = sandbox, stepID
		err = cmp.Or(router.RequireLive(sandbox), requireHolding(step))
	}
	return &target, err
}

func requireHolding(step store.Step) error {
	switch {
	case step.Holds(time.Now()):
		return nil
	case step.State == store.StepPending:
		return fault.New(fault.Conflict, "the step waits for approval")
	case step.State == store.StepDenied:
		return fault.New(fault.EscalationDenied, "the escalation was denied by %s: %s", step.Escalation.DecidedBy, cmp.Or(step.Escalation.Note, "no reason was given"))
	case step.RevokedBy != "":
		return fault.New(fault.StepEnded, "the step has been revoked")
	case step.State == store.StepClosed:
		return fault.New(fault.StepEnded, "the step has been closed")
	}
	return fault.New(fault.StepEnded, "the step has expired")
}
