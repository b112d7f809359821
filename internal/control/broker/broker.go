// Package broker decides on steps. Each decision is in the ledger before a host or the caller learns of it.
package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// MaxOpenSteps is how many steps one sandbox may have open.
const MaxOpenSteps = 64

// Broker is the steps of every tenant.
type Broker struct {
	Store   *store.Store
	Catalog catalog.Catalog
	Router  router.Router
}

// Open grants a request whole, or refuses it.
func (b Broker) Open(ctx context.Context, caller access.Caller, sandboxID string, request policy.Request) (store.Step, error) {
	sandbox, err := b.running(ctx, caller, sandboxID)
	if err != nil {
		return store.Step{}, err
	}
	step := store.Step{ID: ids.New("stp"), Sandbox: sandboxID, Run: sandbox.Run, State: store.StepOpen, Request: request, CreatedAt: store.Now()}
	return b.decide(ctx, caller, sandbox, step, request, func(tx store.Tx, _ *store.Step) error {
		open, err := tx.OpenSteps(ctx, sandboxID)
		if len(open) >= MaxOpenSteps {
			return fault.New(fault.LimitExceeded, "the sandbox has %d steps open, which is the limit", MaxOpenSteps)
		}
		return err
	})
}

// Renew decides an open step's request again. A TTL of zero means the request's own.
func (b Broker) Renew(ctx context.Context, caller access.Caller, id string, ttlSeconds int) (store.Step, error) {
	step, sandbox, err := caller.FindStep(ctx, b.Store.Reader, id, access.ToUse)
	if err != nil {
		return store.Step{}, err
	}
	request := step.Request
	request.TTLSeconds = cmp.Or(ttlSeconds, request.TTLSeconds)
	return b.decide(ctx, caller, sandbox, step, request, func(tx store.Tx, step *store.Step) (err error) {
		if *step, err = tx.Step(ctx, id); err != nil {
			return err
		}
		return requireHolding(*step)
	})
}

// decide records a grant or a refusal, and hands a grant to the host.
// recheck runs in the transaction, for what can have changed since the caller looked.
func (b Broker) decide(
	ctx context.Context, caller access.Caller, sandbox store.Sandbox, step store.Step, request policy.Request,
	recheck func(store.Tx, *store.Step) error,
) (store.Step, error) {
	entry := ledger.Entry{
		Kind: ledger.StepGranted, Sandbox: sandbox.ID(), By: caller.Name, Name: request.Step, Adopt: request.Adopt,
		Capabilities: request.Capabilities, TTLSeconds: float64(request.TTLSeconds),
	}
	if step.Revision > 0 {
		entry.Kind, entry.Step = ledger.StepRenewed, step.ID
	}
	held, err := b.consider(ctx, sandbox, request)
	if err == nil {
		err = b.Store.Write(ctx, func(tx store.Tx) error {
			current, err := tx.Sandbox(ctx, sandbox.ID())
			if err = cmp.Or(err, recheck(tx, &step), requireRunning(current)); err != nil {
				return err
			}
			return recordGrant(ctx, tx, &step, current, &held, entry)
		})
	}
	if refusal := fault.From(err); refusal != nil {
		entry.Kind, entry.Code, entry.Reason = ledger.StepRefused, string(refusal.Code), refusal.Detail
		err = cmp.Or(b.Store.Record(ctx, sandbox.Run, entry), err)
	}
	if err != nil {
		return store.Step{}, err
	}
	// From here the ledger says that the step is open, so it is seen through even if the caller leaves.
	return step, b.deliver(context.WithoutCancel(ctx), sandbox, step, held)
}

func (b Broker) consider(ctx context.Context, sandbox store.Sandbox, request policy.Request) (holding, error) {
	run, err := b.Store.RunTerms(ctx, sandbox.Run)
	if err != nil {
		return holding{}, err
	}
	decision, err := run.Terms.Decide(request)
	if err != nil {
		return holding{}, err
	}
	held, err := b.hold(ctx, sandbox.Tenant, run, decision.Authority)
	held.terms.TTL, held.terms.Adopt = decision.TTL, request.Adopt
	return held, err
}

func recordGrant(ctx context.Context, tx store.Tx, step *store.Step, sandbox store.Sandbox, held *holding, entry ledger.Entry) error {
	entry.Time = store.Now()
	step.Revision++
	step.Granted, step.ExpiresAt = held.terms.Authority.Allow, entry.Time.Add(held.terms.TTL)
	held.terms.Revision, held.terms.Deadline = step.Revision, step.ExpiresAt
	entry.Step, entry.Execution, entry.Capabilities = step.ID, &sandbox.Route, step.Granted
	entry.TTLSeconds, entry.ExpiresAt = held.terms.TTL.Seconds(), step.ExpiresAt
	return cmp.Or(tx.PutStep(ctx, *step), tx.CountStep(ctx, step.Run), tx.Append(ctx, step.Run, entry))
}

// deliver ends a step that its host did not take, since the ledger must not show more than is so.
func (b Broker) deliver(ctx context.Context, sandbox store.Sandbox, step store.Step, held holding) error {
	link := b.Router.To(sandbox.Route, step.ID)
	signed, err := held.sign(link)
	if err == nil {
		_, err = router.Call(ctx, link.Steps().Open, signed)
	}
	if err != nil {
		reason := "the sandbox did not take it"
		if known := fault.From(err); known != nil {
			reason += ": " + known.Detail
		}
		_, _ = b.end(ctx, sandbox, step, "", reason) // otherwise it ends at its deadline
	}
	return err
}

// Target is a running sandbox, and the way to it on behalf of a step or standing.
type Target struct {
	router.Link
	Sandbox store.Sandbox
	Step    string
}

// Enter authorises the use of a sandbox as one of its open steps, or as standing if stepID is empty.
func (b Broker) Enter(ctx context.Context, caller access.Caller, sandboxID, stepID string) (Target, error) {
	sandbox, err := b.running(ctx, caller, sandboxID)
	if err == nil && stepID != "" {
		var step store.Step
		step, _, err = caller.FindStep(ctx, b.Store.Reader, stepID, access.ToUse)
		if err == nil && step.Sandbox != sandboxID {
			err = fault.New(fault.NotFound, "the step was opened for another sandbox")
		}
		err = cmp.Or(err, requireHolding(step))
	}
	return Target{b.Router.To(sandbox.Route, stepID), sandbox, stepID}, err
}

func (b Broker) running(ctx context.Context, caller access.Caller, id string) (store.Sandbox, error) {
	sandbox, err := caller.FindSandbox(ctx, b.Store.Reader, id, access.ToUse)
	return sandbox, cmp.Or(err, requireRunning(sandbox))
}

func requireRunning(sandbox store.Sandbox) error {
	switch sandbox.State {
	case store.Running:
		return nil
	case store.Starting:
		return fault.New(fault.Conflict, "the sandbox is still starting")
	case store.Lost:
		return fault.New(fault.SandboxEnded, "the sandbox was lost: %s", sandbox.Reason)
	default:
		return fault.New(fault.SandboxEnded, "the sandbox is %s", sandbox.State)
	}
}

func requireHolding(step store.Step) error {
	switch {
	case step.Holds(time.Now()):
		return nil
	case step.State == store.StepClosed:
		return fault.New(fault.StepEnded, "the step has been closed")
	}
	return fault.New(fault.StepEnded, "the step has expired")
}
