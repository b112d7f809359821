package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
)

// restorer stands in the ledgers where a key's name would. No key can have it.
const restorer = "a restore"

// Settle ends all that was live in a backup that has just been loaded, since nobody knows what became of it. Otherwise it does nothing.
// A control plane calls it before it serves.
func Settle(ctx context.Context, db *store.Store, keys *keyring.Keyring) error {
	takenAt, err := db.UnfinishedRestore(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// The lost installation's hosts, which have only the old key, then accept nothing of this one's, and the reverse.
	if _, err := keys.Rotate(ctx, keyring.Rotation{
		Purpose: keyring.ForGrants, Withdraw: true,
		Delivered: func(context.Context, int64) error { return nil }, Record: func(store.Tx, ledger.Kind, ...string) error { return nil },
	}); err != nil {
		return err
	}
	taken := takenAt.Format(time.RFC3339)
	reason := "the installation was restored from a backup of " + taken
	return db.Write(ctx, func(tx store.Tx) error {
		if _, err := tx.UnfinishedRestore(ctx); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		tenants, err := tenantsOf(ctx, tx.Reader)
		err = cmp.Or(err, eachRun(ctx, tx.Reader, func(run store.Run) error { return settleRun(ctx, tx, run, reason) }))
		sandboxes, sandboxesErr := tx.LiveSandboxes(ctx, nil)
		for _, sandbox := range sandboxes {
			sandbox.PublicPorts, sandbox.Settings.Ingress.Public = nil, false
			err = cmp.Or(err, lifecycle.Strand(ctx, tx, sandbox, restorer, reason))
		}
		for tenant := range tenants {
			err = cmp.Or(err, tx.AppendAct(ctx, tenant, ledger.Act(ledger.BackupRestored, restorer, "", "taken_at", taken)))
		}
		// A run may have been revoked since, so nothing that its agent holds works any more.
		return cmp.Or(err, sandboxesErr, tx.VoidDerived(ctx, "", rand.Text()), tx.FinishRestore(ctx))
	})
}

// settleRun counts as spent all that could have been since.
func settleRun(ctx context.Context, tx store.Tx, run store.Run, reason string) error {
	if live, err := tx.LiveSandboxesOf(ctx, run.ID); err != nil || (run.RevokedBy != "" && len(live) == 0) {
		return err
	}
	stored, err := tx.RunTerms(ctx, run.ID)
	if err != nil {
		return err
	}
	compiled, err := terms.Compile(stored)
	if err != nil {
		return err
	}
	run.Spent = exhausted(run.Spent, compiled.Limits(run.Raised))

	return cmp.Or(tx.UpdateRun(ctx, run), tx.Append(ctx, run.ID, ledger.Entry{Kind: ledger.Gap, By: restorer, Action: ledger.Action{Reason: reason}}))
}

func exhausted(spent budget.Amounts, limits budget.Limits) budget.Amounts {
	for amount, limit := range map[*int64]*int64{&spent.Steps: limits.Steps, &spent.Requests: limits.Requests, &spent.BytesOut: limits.BytesOut, &spent.Escalations: limits.Escalations} {
		if limit != nil {
			*amount = max(*amount, *limit)
		}
	}
	spent.Sums = limits.Sums
	return spent
}

func eachRun(ctx context.Context, db store.Reader, visit func(store.Run) error) error {
	for after := ""; ; {
		some, err := db.RunsAfter(ctx, after)
		for _, run := range some {
			if after = run.ID; err == nil && run.Tenant != "" {
				err = visit(run)
			}
		}
		if err != nil || len(some) == 0 {
			return err
		}
	}
}

func tenantsOf(ctx context.Context, db store.Reader) (map[string]bool, error) {
	keys, err := db.APIKeys(ctx, "")
	tenants := map[string]bool{access.DefaultTenant: true}
	for _, key := range keys {
		tenants[key.Tenant] = true
	}
	return tenants, err
}

// Verify checks every ledger as an export of it would be checked, and counts them and their entries.
func Verify(ctx context.Context, all runs.Runs) (ledgers, entries int64, err error) {
	check := func(chain string) error {
		export, writer := io.Pipe()
		defer export.Close()
		go func() { writer.CloseWithError(all.WriteSigned(ctx, chain, writer)) }()
		verified, err := ledger.Verify(export, all.Keyring.Keys().Published)
		if ledgers, entries = ledgers+1, entries+verified.Entries; err != nil {
			return fmt.Errorf("the ledger of %s: %w", chain, err)
		}
		return nil
	}
	tenants, err := tenantsOf(ctx, all.Store.Reader)
	for tenant := range tenants {
		err = errors.Join(err, check(ledger.AdminOf(tenant)))
	}
	err = errors.Join(err, eachRun(ctx, all.Store.Reader, func(run store.Run) error { return check(run.ID) }))
	return ledgers, entries, err
}
