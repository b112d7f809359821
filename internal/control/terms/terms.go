// Package terms keeps runs' policies ready to decide by. A run's terms never change.
package terms

import (
	"context"
	"slices"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const maxCached = 1024

// Compiled is a run's terms with their engine.
type Compiled struct {
	store.RunTerms
	*policy.Engine
}

// Compile prepares terms.
func Compile(stored store.RunTerms) (*Compiled, error) {
	engine, err := stored.Terms.Compile()
	return &Compiled{stored, engine}, err
}

// GivesHostsQuestions reports whether a host of the run may have to consult the control plane.
func (c *Compiled) GivesHostsQuestions() bool {
	limits, p := c.Limits(budget.Amounts{}), c.Terms.Policy
	return limits.Requests != nil || limits.BytesOut != nil || len(limits.Sums) > 0 || p.StepsFromInside ||
		slices.ContainsFunc(p.Escalation, func(rule policy.Rule) bool { return rule.Hold })
}

// Cache is safe for concurrent use.
type Cache struct {
	store *store.Store

	mu    sync.Mutex
	byRun map[string]*Compiled
}

// NewCache returns an empty one.
func NewCache(db *store.Store) *Cache { return &Cache{store: db, byRun: map[string]*Compiled{}} }

// Of returns a run's terms.
func (c *Cache) Of(ctx context.Context, run string) (*Compiled, error) {
	c.mu.Lock()
	compiled := c.byRun[run]
	c.mu.Unlock()
	if compiled != nil {
		return compiled, nil
	}
	stored, err := c.store.RunTerms(ctx, run)
	if err == nil {
		compiled, err = Compile(stored)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.byRun {
		if len(c.byRun) < maxCached {
			break
		}
		delete(c.byRun, other)
	}
	c.byRun[run] = compiled
	return compiled, nil
}
