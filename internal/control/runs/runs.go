// Package runs starts runs and exports their ledgers.
package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/catalog"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/control/terms"
)

// Runs is the runs of every tenant.
type Runs struct {
	Store   *store.Store
	Catalog catalog.Catalog
	Keyring *keyring.Keyring
	Terms   *terms.Cache
	// DefaultPolicy is for a caller that names none, and whose key names none.
	DefaultPolicy string
}

// Run is a run with its terms.
type Run struct {
	store.Run
	*terms.Compiled
}

// Prepare decides on a new run, which exists once it has been added in a transaction.
func (r Runs) Prepare(ctx context.Context, caller access.Caller, request policy.RunRequest) (Run, error) {
	if err := caller.Require("start a run", access.Admin, access.Agent); err != nil {
		return Run{}, err
	}
	name := request.Policy
	if name == "" && len(caller.Policies) > 0 {
		name = caller.Policies[0]
	}
	name = cmp.Or(name, r.DefaultPolicy, "default")
	if len(caller.Policies) == 0 {
		// An agent's key that names no policy has the server's default, and no other.
		caller.Policies = []string{cmp.Or(r.DefaultPolicy, "default")}
	}
	named, err := r.Catalog.Policy(ctx, caller, name)
	if err != nil {
		return Run{}, err
	}
	narrowed, err := named.Document.Narrow(request)
	if err != nil {
		return Run{}, err
	}
	run := store.Run{
		ID: ids.New("run"), Tenant: caller.Tenant, StartedBy: caller.ID, Policy: name, PolicyVersion: named.Version, PolicyHash: named.Hash,
		Metadata: request.Metadata, CreatedAt: store.Now(),
	}
	compiled, err := terms.Compile(store.RunTerms{RunID: run.ID, Terms: narrowed, Certificates: named.Certificates})
	if err != nil {
		return Run{}, err
	}
	run.Labels = compiled.Standing(run.State()).Labels
	return Run{run, compiled}, nil
}

// Add stores a prepared run, and begins its ledger.
func (run Run) Add(ctx context.Context, tx store.Tx, caller access.Caller) error {
	document, documentErr := json.Marshal(run.Terms.Policy)
	ownBudget, budgetErr := json.Marshal(run.Terms.Budget)
	// Revoking a key revokes its runs, so none may be added for one that has just gone.
	_, keyErr := tx.APIKey(ctx, caller.ID)
	if err := errors.Join(documentErr, budgetErr, keyErr, tx.AddRun(ctx, run.Run, run.RunTerms)); err != nil {
		return err
	}
	return tx.Append(ctx, run.ID, ledger.Entry{
		Kind: ledger.RunStarted, Version: ledger.Version, Run: run.ID, Tenant: run.Tenant, By: caller.Name, Metadata: run.Metadata,
		PolicyName: run.Policy, PolicyHash: run.PolicyHash, Policy: document,
		Scope: run.Terms.Scope, Budget: ownBudget, Labels: run.Labels, TTLSeconds: time.Duration(run.Terms.MaxTTL).Seconds(),
	})
}

// Start starts a run, and returns it with its own key.
func (r Runs) Start(ctx context.Context, caller access.Caller, request policy.RunRequest) (run Run, key string, err error) {
	if run, err = r.Prepare(ctx, caller, request); err != nil {
		return Run{}, "", err
	}
	issued := caller.IssueRunKey(run.ID)
	return run, issued.Secret, r.Store.Write(ctx, func(tx store.Tx) error {
		return errors.Join(run.Add(ctx, tx, caller), tx.AddAPIKey(ctx, issued.APIKey))
	})
}

// Find returns a run.
func (r Runs) Find(ctx context.Context, caller access.Caller, id string, intent access.Intent) (Run, error) {
	run, err := caller.FindRun(ctx, r.Store.Reader, id, intent)
	if err != nil {
		return Run{}, err
	}
	compiled, err := r.Terms.Of(ctx, id)
	return Run{run, compiled}, err
}

// List returns the runs that the caller can see.
func (r Runs) List(ctx context.Context, caller access.Caller, page store.Page) ([]Run, error) {
	found, err := r.Store.Runs(ctx, caller.Visible(), page)
	runs := make([]Run, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		runs[i].Run = found[i]
		runs[i].Compiled, err = r.Terms.Of(ctx, found[i].ID)
	}
	return runs, err
}
