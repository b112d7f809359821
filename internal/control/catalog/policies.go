// Package catalog keeps what administrators write: policies and secrets.
package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/keyring"
	"github.com/writ-sandbox/writ/internal/control/store"
)

var builtinNames = []string{"default", "open"}

// Catalog is the policies and secrets of every tenant.
type Catalog struct {
	Store  *store.Store
	Master keyring.Master
	// Local is set under writ run, where the one user's environment stands in for stored secrets.
	Local *Local
}

// Local is the surroundings of a writ run.
type Local struct {
	LookupEnv func(name string) (string, bool)
	// PolicyDir is what a relative ca_file is relative to.
	PolicyDir string
	// HasSecrets is set if its caller stores secrets, as a harness does to run a server's policy unchanged.
	HasSecrets bool
}

// PutPolicy stores a document. Its version rises only if its meaning has changed.
func (c Catalog) PutPolicy(ctx context.Context, caller access.Caller, name string, document []byte) (store.Policy, error) {
	if err := cmp.Or(caller.Require("write policies", access.Admin), ids.CheckName("policy", name)); err != nil {
		return store.Policy{}, err
	}
	parsed, err := policy.Parse(document)
	if err != nil {
		return store.Policy{}, err
	}
	stored := store.Policy{Tenant: caller.Tenant, Name: name, Hash: parsed.Hash(), Document: parsed}
	if stored.Certificates, err = c.checkUpstreams(caller, parsed.Upstreams); err != nil {
		return store.Policy{}, err
	}
	err = c.Store.Write(ctx, func(tx store.Tx) error {
		old, err := tx.Policy(ctx, caller.Tenant, name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if stored.Version = old.Version; old.Hash != stored.Hash || !maps.EqualFunc(old.Certificates, stored.Certificates, slices.Equal) {
			stored.Version++
		} else {
			return nil
		}
		act := caller.Act(caller.Tenant, ledger.PolicyStored, name, "version", fmt.Sprint(stored.Version))
		act.PolicyHash = stored.Hash
		act.Policy, err = json.Marshal(parsed)
		return cmp.Or(err, tx.PutPolicy(ctx, stored), tx.AppendAct(ctx, caller.Tenant, act))
	})
	return stored, err
}

// Policy returns a policy that the caller may read. A stored one takes the place of a built-in one.
func (c Catalog) Policy(ctx context.Context, caller access.Caller, name string) (store.Policy, error) {
	if !mayRead(caller, name) {
		return store.Policy{}, fault.New(fault.NotPermitted, "the key does not name the policy %.64q", name)
	}
	stored, err := c.Store.Policy(ctx, caller.Tenant, name)
	if !errors.Is(err, store.ErrNotFound) {
		return stored, err
	}
	if builtin, exists := policy.Builtin(name); exists {
		return store.Policy{Tenant: caller.Tenant, Name: name, Hash: builtin.Hash(), Document: builtin}, nil
	}
	return store.Policy{}, fault.New(fault.NotFound, "there is no policy %.64q", name)
}

func mayRead(caller access.Caller, name string) bool {
	return caller.Role == access.Admin || caller.Role == access.Approver || slices.Contains(caller.Policies, name)
}

// Policies lists those that the caller may read.
func (c Catalog) Policies(ctx context.Context, caller access.Caller) ([]store.Policy, error) {
	policies, err := c.Store.Policies(ctx, caller.Tenant)
	for _, name := range builtinNames {
		if !slices.ContainsFunc(policies, func(p store.Policy) bool { return p.Name == name }) {
			builtin, _ := policy.Builtin(name)
			policies = append(policies, store.Policy{Name: name, Hash: builtin.Hash()})
		}
	}
	slices.SortFunc(policies, func(a, b store.Policy) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(policies, func(p store.Policy) bool { return !mayRead(caller, p.Name) }), err
}

// DeletePolicy removes a stored policy.
func (c Catalog) DeletePolicy(ctx context.Context, caller access.Caller, name string) error {
	return c.delete(ctx, caller, "stored policy", func(tx store.Tx) error {
		return cmp.Or(tx.DeletePolicy(ctx, caller.Tenant, name), caller.Record(ctx, tx, caller.Tenant, ledger.PolicyDeleted, name))
	})
}

func (c Catalog) delete(ctx context.Context, caller access.Caller, kind string, remove func(store.Tx) error) error {
	if err := caller.Require("delete a "+kind, access.Admin); err != nil {
		return err
	}
	err := c.Store.Write(ctx, remove)
	if errors.Is(err, store.ErrNotFound) {
		return fault.Unknown(kind)
	}
	return err
}
