// Package arms gives each robot arm to one step at a time, and takes it back through the arm's gate.
package arms

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/router"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Gates reaches the gates of arms.
type Gates struct {
	Store   *store.Store
	Fleet   *fleet.Fleet
	Keyring *keyring.Keyring
	Master  keyring.Master
}

// Credential is what the gateway of the step that holds an arm shows to its gate.
func (g Gates) Credential(arm store.Arm) *pb.Credential {
	return &pb.Credential{Header: "Authorization", Value: []byte("Bearer " + g.Master.Tag("arm "+arm.Name+" step "+arm.Step))}
}

func (g Gates) call(ctx context.Context, arm store.Arm, statement grant.Grant, act func(ctx context.Context, gate pb.GateServiceClient, token string) error) error {
	ctx, cancel := context.WithTimeout(ctx, router.CallTimeout)
	defer cancel()
	statement.Route, statement.Step = grant.ArmRoute(arm.Name, arm.Turn), arm.Step
	token, err := grant.Sign(g.Keyring.Keys().Grant, statement, time.Now())
	if err != nil {
		return err
	}
	return act(ctx, pb.NewGateServiceClient(&http.Client{Transport: g.Fleet.Transport(arm.Name)}, "https://gate", connect.WithReadMaxBytes(layout.MaxMessage)), token)
}

func explain(arm store.Arm, err error) error {
	failure, isFailure := errors.AsType[*connect.Error](err)
	if !isFailure && fault.From(err) == nil {
		return err
	}
	code, detail := fault.Unavailable, "it has gone silent"
	if isFailure {
		detail = router.Clip(failure.Message())
		code = cmp.Or(map[connect.Code]fault.Code{connect.CodeFailedPrecondition: fault.StepEnded, connect.CodeInvalidArgument: fault.TooComplex}[failure.Code()], code)
	}
	return fault.New(code, "the gate of arm %s: %s", arm.Name, detail)
}

// Deliver gives a gate its step's envelopes and deadline. It returns when any motion that these do not allow is at rest.
func (g Gates) Deliver(ctx context.Context, arm store.Arm, held grant.Terms) error {
	terms := grant.Terms{Authority: capability.Authority{Allow: held.Authority.Envelopes()}, Revision: held.Revision, Deadline: held.Deadline, TTL: held.TTL}
	return explain(arm, g.Fleet.WhileHeard(ctx, arm.Name, func(ctx context.Context) error {
		return g.call(ctx, arm, grant.Grant{Purpose: grant.Holding, Terms: &terms}, func(ctx context.Context, gate pb.GateServiceClient, token string) error {
			_, err := gate.Hold(ctx, &pb.Holding{Grant: token, Credentials: map[string]*pb.Credential{capability.ArmHost(arm.Name): g.Credential(arm)}})
			return err
		})
	}))
}

// Release returns when an arm is measured at rest and its gate's journal is in the ledger, or when the gate's lease has run out. It may be repeated.
func (g Gates) Release(ctx context.Context, arm store.Arm, cause store.StepState) (err error) {
	silent := isSilent(ctx, g.Store.Reader, arm.Name)
	if !silent {
		silent, err = g.Fleet.Confirm(ctx, arm.Name, func(ctx context.Context) error {
			return g.call(ctx, arm, grant.Grant{Purpose: grant.Steps}, func(ctx context.Context, gate pb.GateServiceClient, token string) error {
				_, err := gate.Release(ctx, &pb.ArmRelease{Grant: token, Cause: string(cause)})
				return err
			})
		})
	}
	if err != nil {
		return explain(arm, err)
	}
	// A gate that comes back ends every earlier turn before it gets a lease, so the fence need not hold still.
	return g.Store.Write(ctx, func(tx store.Tx) error {
		now, armErr := tx.Arm(ctx, arm.Name)
		step, stepErr := tx.Step(ctx, arm.Step)
		if err := cmp.Or(armErr, stepErr); err != nil || now.Step != arm.Step {
			return err
		}
		if now.Step = ""; !silent {
			return tx.PutArm(ctx, now)
		}
		gap := ledger.Entry{Kind: ledger.Gap, Sandbox: step.Sandbox, Step: step.ID}
		gap.Arm, gap.Reason = arm.Name, "the gate of arm "+arm.Name+" went silent, so the arm was not measured at rest"
		return cmp.Or(tx.PutArm(ctx, now), tx.Append(ctx, step.Run, gap))
	})
}
