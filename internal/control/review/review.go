// Package review answers a person's questions about runs and policies: what happened, what was possible, and what would change.
// It decides nothing and stores nothing.
package review

import (
	"context"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/runs"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// maxEntries is the longest ledger that is read. Longer ones are for an export and the command line.
	maxEntries = 1_000_000
	// maxWeight bounds the indexes that are kept, in rows of about 32 bytes.
	maxWeight = 2_000_000
	// turnsPerTenant keeps one tenant's questions from taking every core.
	turnsPerTenant = 2
	patience       = time.Minute
)

// Reviewer is safe for concurrent use.
type Reviewer struct {
	runs runs.Runs

	mu      sync.Mutex
	indexes map[string]*kept
	turns   map[string]chan struct{}
}

// kept is an index in the cache. The Reviewer's lock guards weight and usedAt, and whoever has sent on lock has the index.
type kept struct {
	lock   chan struct{}
	index  *index
	weight int
	usedAt time.Time
}

// New returns a Reviewer of some runs.
func New(of runs.Runs) *Reviewer {
	return &Reviewer{runs: of, indexes: map[string]*kept{}, turns: map[string]chan struct{}{}}
}

func (r *Reviewer) db() store.Reader { return r.runs.Store.Reader }

// holding does some work while it has a place in a channel, and gives it a limited time.
func holding(ctx context.Context, places chan struct{}, work func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
		err = work(ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && ctx.Err() != nil {
		return fault.New(fault.Unavailable, "the answer took over %s, with the wait for the tenant's other questions; ask again", patience)
	}
	return err
}

// partyOf keeps a tenant's agents from taking the turns of those who oversee them.
func partyOf(caller access.Caller) string {
	if caller.Role == access.Agent || caller.Role == access.RunKey {
		return "agents of " + caller.Tenant
	}
	return caller.Tenant
}

// inTurn is for work that grows with a ledger or a policy.
func (r *Reviewer) inTurn(ctx context.Context, tenant string, work func(context.Context) error) error {
	r.mu.Lock()
	if r.turns[tenant] == nil {
		r.turns[tenant] = make(chan struct{}, turnsPerTenant)
	}
	turns := r.turns[tenant]
	r.mu.Unlock()
	return holding(ctx, turns, work)
}

// lengthOf authorises the caller, and returns how many entries a run's ledger has.
func (r *Reviewer) lengthOf(ctx context.Context, caller access.Caller, run string) (int64, error) {
	if _, err := caller.FindRun(ctx, r.db(), run, access.ToRead); err != nil {
		return 0, err
	}
	tip, err := r.db().Tip(ctx, run)
	switch {
	case err != nil:
		return 0, err
	case tip.Seq == 0:
		return 0, fault.Unknown("run")
	case tip.Seq > maxEntries:
		return 0, fault.New(fault.TooComplex, "the ledger has over %d entries; export it, and read it with writ ledger", maxEntries)
	}
	return tip.Seq, nil
}

// withIndex lends a run's index, once that has every entry.
func (r *Reviewer) withIndex(ctx context.Context, caller access.Caller, run string, use func(*index) error) error {
	length, err := r.lengthOf(ctx, caller, run)
	if err != nil {
		return err
	}
	k := r.keep(run)
	return holding(ctx, k.lock, func(ctx context.Context) error {
		defer r.weigh(k)
		catchUp := func(ctx context.Context) error { return r.read(ctx, run, k.index.length()+1, length, k.index.add) }
		// A little is read out of turn, so that an approver does not wait for a replay.
		if length-k.index.length() <= batch {
			err = catchUp(ctx)
		} else {
			err = r.inTurn(ctx, partyOf(caller), catchUp)
		}
		if err != nil {
			return err
		}
		return use(k.index)
	})
}

func (r *Reviewer) keep(run string) *kept {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.indexes[run] == nil {
		r.indexes[run] = &kept{lock: make(chan struct{}, 1), index: newIndex()}
	}
	r.indexes[run].usedAt = time.Now()
	return r.indexes[run]
}

// weigh drops the indexes that have gone unused for longest, until the rest fit.
func (r *Reviewer) weigh(grown *kept) {
	r.mu.Lock()
	defer r.mu.Unlock()
	grown.weight = grown.index.weight()
	for len(r.indexes) > 1 {
		total, oldest := 0, ""
		for run, k := range r.indexes {
			if total += k.weight; oldest == "" || k.usedAt.Before(r.indexes[oldest].usedAt) {
				oldest = run
			}
		}
		if total <= maxWeight {
			return
		}
		delete(r.indexes, oldest)
	}
}
