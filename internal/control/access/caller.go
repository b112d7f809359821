// Package access says who is calling, and what that key may see and do.
package access

import (
	"context"
	"errors"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// DefaultTenant is the operator's own.
const DefaultTenant = "default"

// Role is a key's kind.
type Role = string

// The roles.
const (
	Admin    Role = "admin"    // everything within its tenant
	Agent    Role = "agent"    // starts runs under its policies, and uses those runs
	Approver Role = "approver" // reads the tenant's runs, decides their escalations, and revokes
	RunKey   Role = "run"      // uses one run, and starts no other
	Metrics  Role = "metrics"  // reads metrics, and nothing else
)

// Caller is an authenticated key.
type Caller struct{ store.APIKey }

// Require refuses a caller that has none of the roles.
func (c Caller) Require(action string, roles ...Role) error {
	if !slices.Contains(roles, c.Role) {
		return fault.New(fault.NotPermitted, "a key with the role %q may not %s", c.Role, action)
	}
	return nil
}

// IsOperator reports whether the caller also manages tenants, workers and upstreams on private addresses.
func (c Caller) IsOperator() bool { return c.Role == Admin && c.Tenant == DefaultTenant }

// RequireOperator refuses any other caller.
func (c Caller) RequireOperator(action string) error {
	if !c.IsOperator() {
		return fault.New(fault.NotPermitted, "only an administrator of tenant %q may %s", DefaultTenant, action)
	}
	return nil
}

// Visible selects the runs that exist as far as the caller can tell.
func (c Caller) Visible() store.Visible {
	visible := store.Visible{Tenant: c.Tenant, Run: c.Run}
	if c.Role == Agent {
		visible.StartedBy = c.ID
	}
	return visible
}

// Intent is what a caller wants with a run or its parts.
type Intent bool

// The intents.
const (
	ToRead Intent = false // its state and ledger
	ToUse  Intent = true  // its sandboxes, their files and their steps
)

// admit makes what is someone else's look like what does not exist.
func (c Caller) admit(kind string, lookupErr error, visible bool, intent Intent) error {
	switch {
	case lookupErr != nil && !errors.Is(lookupErr, store.ErrNotFound):
		return lookupErr
	case lookupErr != nil || !visible:
		return fault.Unknown(kind)
	case intent == ToUse:
		return c.Require("use a "+kind, Admin, Agent, RunKey)
	}
	return nil
}

// FindKey returns a key of the caller's tenant or, for an operator, of any.
func (c Caller) FindKey(ctx context.Context, db store.Reader, id string) (store.APIKey, error) {
	key, err := db.APIKey(ctx, id)
	return key, c.admit("key", err, key.Tenant == c.Tenant || c.IsOperator(), ToRead)
}

// Inside returns the caller that a sandbox's own processes are: it has no more than its run's key.
func Inside(sandbox store.Sandbox) Caller {
	return Caller{store.APIKey{ID: sandbox.ID(), Name: "inside " + sandbox.ID(), Tenant: sandbox.Tenant, Role: RunKey, Run: sandbox.Run, Parent: sandbox.StartedBy}}
}

// FindRun returns a run that the caller may read or use.
func (c Caller) FindRun(ctx context.Context, db store.Reader, id string, intent Intent) (store.Run, error) {
	run, err := db.Run(ctx, id)
	return run, c.admit("run", err, c.Visible().Includes(run.Tenant, run.StartedBy, run.ID), intent)
}

// FindSandbox returns a sandbox that the caller may read or use, and that has not been deleted.
func (c Caller) FindSandbox(ctx context.Context, db store.Reader, id string, intent Intent) (store.Sandbox, error) {
	sandbox, err := db.Sandbox(ctx, id)
	return sandbox, c.admit("sandbox", err, c.sees(sandbox) && sandbox.State != store.Deleted, intent)
}

// FindStep returns a step that the caller may read or use, with its sandbox.
func (c Caller) FindStep(ctx context.Context, db store.Reader, id string, intent Intent) (step store.Step, sandbox store.Sandbox, err error) {
	if step, err = db.Step(ctx, id); err == nil {
		sandbox, err = db.Sandbox(ctx, step.Sandbox)
	}
	return step, sandbox, c.admit("step", err, c.sees(sandbox), intent)
}

// FindSnapshot returns a snapshot that has been kept, and that the caller may read or use.
func (c Caller) FindSnapshot(ctx context.Context, db store.Reader, id string, intent Intent) (store.Snapshot, error) {
	s, err := db.Snapshot(ctx, id)
	return s, c.admit("snapshot", err, s.Kept && c.Visible().Includes(s.Tenant, s.StartedBy, s.Run), intent)
}

func (c Caller) sees(s store.Sandbox) bool { return c.Visible().Includes(s.Tenant, s.StartedBy, s.Run) }

// Record adds one of the caller's acts to a tenant's administrative ledger. The details are as ledger.Act takes them.
func (c Caller) Record(ctx context.Context, tx store.Tx, tenant string, kind ledger.Kind, name string, details ...string) error {
	return tx.AppendAct(ctx, tenant, c.Act(tenant, kind, name, details...))
}

// Act says which key it was, since names can repeat, and whose if that is not the tenant's own.
func (c Caller) Act(tenant string, kind ledger.Kind, name string, details ...string) ledger.Entry {
	if details = append(details, "by_key", c.ID); tenant != c.Tenant {
		details = append(details, "by_tenant", c.Tenant)
	}
	return ledger.Act(kind, c.Name, name, details...)
}
