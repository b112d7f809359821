// Package broker decides on steps, and keeps runs' budgets. A decision is made
// and recorded in one transaction, before a host or the caller learns of it.
package broker

import (
	"cmp"
	"context"
	"sync"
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

// ErrRunRevoked refuses whatever a revoked run asks for.
var ErrRunRevoked = fault.New(fault.RunRevoked, "the run has been revoked")

// Broker is the steps of every tenant.
type Broker struct {
	Store   *store.Store
	Catalog catalog.Catalog
	Router  router.Router
	Terms   *terms.Cache

	// delivering has a channel for each new step that is open in the store but has yet to reach its host.
	delivering sync.Map
}

// Open grants a request whole, refuses it, or leaves it pending.
func (b *Broker) Open(ctx context.Context, caller access.Caller, sandboxID string, request policy.Request) (store.Step, error) {
	sandbox, err := caller.FindSandbox(ctx, b.Store.Reader, sandboxID, access.ToUse)
	if err != nil {
		return store.Step{}, err
	}
	return b.decide(ctx, sandbox, func(k *books) error {
		k.begin(caller, request)
		return k.answer(caller, request, k.requireRoom(caller), k.terms.Decide)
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
		obstacle := cmp.Or(requireRunning(k.sandbox), requireHolding(k.step))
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
	if err == nil && b.awaitDelivery(ctx, id) {
		return b.Store.Step(ctx, id)
	}
	return step, err
}

// List returns a sandbox's steps.
func (b *Broker) List(ctx context.Context, caller access.Caller, sandbox string, page store.Page) ([]store.Step, error) {
	if _, err := caller.FindSandbox(ctx, b.Store.Reader, sandbox, access.ToRead); err != nil {
		return nil, err
	}
	return b.Store.Steps(ctx, sandbox, page)
}

// Target is a running sandbox, and the way to it on behalf of a step or standing.
type Target struct {
	router.Link
	Sandbox store.Sandbox
	Step    string
}

// Enter authorises the use of a sandbox as one of its open steps, or as standing if stepID is empty.
func (b *Broker) Enter(ctx context.Context, caller access.Caller, sandboxID, stepID string) (Target, error) {
	sandbox, err := caller.FindSandbox(ctx, b.Store.Reader, sandboxID, access.ToUse)
	if err = cmp.Or(err, requireRunning(sandbox)); err == nil && stepID != "" {
		b.awaitDelivery(ctx, stepID)
		var step store.Step
		switch step, _, err = caller.FindStep(ctx, b.Store.Reader, stepID, access.ToUse); {
		case err != nil:
		case step.Sandbox != sandboxID:
			err = fault.New(fault.NotFound, "the step was opened for another sandbox")
		case step.Borrower != nil:
			err = fault.New(fault.Conflict, "the step is a loan to one command")
		default:
			err = requireHolding(step)
		}
	}
	return Target{b.Router.To(sandbox.Route, stepID), sandbox, stepID}, err
}

func requireRunning(sandbox store.Sandbox) error {
	switch {
	case sandbox.State == store.Running:
		return nil
	case sandbox.Reason == store.RunRevoked:
		return ErrRunRevoked
	case sandbox.State == store.Starting:
		return fault.New(fault.Conflict, "the sandbox is still starting")
	case sandbox.State == store.Lost:
		return fault.New(fault.SandboxEnded, "the sandbox was lost: %s", sandbox.Reason)
	}
	return fault.New(fault.SandboxEnded, "the sandbox is %s", sandbox.State)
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
