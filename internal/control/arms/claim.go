package arms

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// Claim returns the arms as they are once a new step holds them, for the caller to store in the same transaction.
func Claim(ctx context.Context, tx store.Tx, tenant string, step store.Step, names []string) (claimed []store.Arm, err error) {
	for _, name := range names {
		arm, err := tx.Arm(ctx, name)
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && arm.Tenant != tenant:
			return nil, fault.New(fault.NotFound, "there is no arm %s; writ gate joins one to a server", name)
		case err != nil:
			return nil, err
		case isSilent(ctx, tx.Reader, name):
			return nil, fault.New(fault.Unavailable, "the gate of arm %s has gone silent", name)
		}
		if err := requireFree(ctx, tx, arm, step.Run); err != nil {
			return nil, err
		}
		arm.Turn, arm.Step = arm.Turn+1, step.ID
		claimed = append(claimed, arm)
	}
	return claimed, nil
}

// requireFree lets an arm go whose step is over, since a gate brings one turn to rest before it begins the next.
func requireFree(ctx context.Context, tx store.Tx, arm store.Arm, run string) error {
	if arm.Step == "" {
		return nil
	}
	switch holder, err := tx.Step(ctx, arm.Step); {
	case err != nil || holder.State != store.StepOpen || !time.Now().Before(holder.ExpiresAt):
		return err
	case holder.Run == run:
		return fault.New(fault.Conflict, "step %s holds the arm %s; close it first", holder.ID, arm.Name)
	}
	return fault.New(fault.Conflict, "a step of another run holds the arm %s", arm.Name)
}

// Keep returns the arms that an open step holds. It fails unless they are exactly those named: an arm is gained and lost only with a step.
func Keep(ctx context.Context, tx store.Tx, step string, names []string) ([]store.Arm, error) {
	held, err := tx.HeldArms(ctx, step)
	if err == nil && !slices.EqualFunc(held, names, func(arm store.Arm, name string) bool { return arm.Name == name }) {
		return nil, fault.New(fault.Conflict, "the step would gain or lose an arm, and a running step cannot; ask for a new step")
	}
	return held, err
}

// isSilent reports whether no gate can hold a lease for the arm. It is false if that cannot be told.
func isSilent(ctx context.Context, db store.Reader, name string) bool {
	gate, err := db.Worker(ctx, name)
	return errors.Is(err, store.ErrNotFound) || (err == nil && (gate.Fenced() || gate.Substrate != identity.Gate))
}

// Enlist notes a gate's session, and returns the latest turn at its arm.
func Enlist(ctx context.Context, tx store.Tx, name, tenant string, root []byte) (int64, error) {
	arm, err := tx.Arm(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	arm.Name, arm.Tenant, arm.RootCertificate = name, tenant, string(root)
	return arm.Turn, cmp.Or(err, tx.PutArm(ctx, arm))
}
