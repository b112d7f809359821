package quota

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// staleness is how long a replica goes by a quota that another may have changed.
	staleness = 2 * time.Second
	// burstSeconds is how many seconds' calls may come at once.
	burstSeconds = 2
	// maxWaitingWrites is a few seconds' work for a slow database.
	maxWaitingWrites = 512
)

// Kind is a kind of call. Each has a tenant's whole allowance, so that a flood of one leaves the others alone.
type Kind int

// The kinds.
const (
	Work   Kind = iota
	Ending      // it takes authority away
	Visit       // it is for a server in a sandbox
	question
	report
)

// Limiter paces each tenant's calls at this replica.
type Limiter struct {
	Store *store.Store

	mu      sync.Mutex
	tenants map[string]*tenant
}

type tenant struct {
	quota  store.Quota
	readAt time.Time
	lanes  map[party]*lane
}

// party keeps agents from crowding out those who oversee them, a person at the console least of all.
type party struct {
	kind Kind
	role access.Role
	// apart is set for a session, and for a visitor who has no key.
	apart bool
}

type lane struct {
	pace   *rate.Limiter
	calls  int64
	writes *store.Queue
}

func partyOf(caller access.Caller, kind Kind) party {
	switch {
	case kind == Visit:
		return party{kind: kind, apart: caller.Hash == nil}
	case caller.Role == access.Agent, caller.Role == access.RunKey:
		return party{kind: kind}
	}
	return party{kind, caller.Role, !caller.SessionEnds.IsZero()}
}

// Admit counts a call until ctx ends, or refuses it. The call is to be made with the returned context.
func (l *Limiter) Admit(ctx context.Context, caller access.Caller, kind Kind) (context.Context, error) {
	quota, in := l.lane(ctx, caller.Tenant, partyOf(caller, kind))
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case in.writes.Waiting() >= maxWaitingWrites:
		return ctx, fault.New(fault.Overloaded, "too many of the tenant's calls are waiting for the database; this one did nothing")
	case quota.Calls > 0 && in.calls >= quota.Calls:
		return ctx, fault.New(fault.RateLimited, "the tenant has %d calls and streams open, which is its quota; this one did nothing", in.calls)
	case !in.pace.Allow():
		return ctx, fault.New(fault.RateLimited, "the tenant's quota is %d calls a second; this one did nothing", quota.RequestsPerSecond)
	}
	in.calls++
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		in.calls--
	})
	return in.writes.Join(ctx), nil
}

// Pace is Admit for what a tenant's sandboxes ask of the control plane, which waits rather than fails.
func (l *Limiter) Pace(ctx context.Context, tenant string) (context.Context, error) {
	_, in := l.lane(ctx, tenant, party{kind: question})
	return in.writes.Join(ctx), in.pace.Wait(ctx)
}

// QueueReports holds back a tenant's journals, which come in large writes, so that they keep no other tenant waiting.
func (l *Limiter) QueueReports(ctx context.Context, tenant string) context.Context {
	_, in := l.lane(ctx, tenant, party{kind: report})
	return in.writes.Join(ctx)
}

func (l *Limiter) lane(ctx context.Context, name string, p party) (store.Quota, *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tenants == nil {
		l.tenants = map[string]*tenant{}
	}
	if l.tenants[name] == nil {
		l.tenants[name] = &tenant{quota: standard, lanes: map[party]*lane{}}
	}
	t := l.tenants[name]
	if time.Since(t.readAt) > staleness {
		l.mu.Unlock()
		quota, err := of(ctx, l.Store.Reader, name)
		l.mu.Lock()
		// While the database is down, the last one that is known holds.
		if err == nil {
			t.quota, t.readAt = quota, time.Now()
		}
	}
	in := t.lanes[p]
	if in == nil {
		in = &lane{writes: store.NewQueue()}
		t.lanes[p] = in
	}
	if limit := cmp.Or(rate.Limit(t.quota.RequestsPerSecond), rate.Inf); in.pace == nil {
		in.pace = rate.NewLimiter(limit, burstSeconds*int(t.quota.RequestsPerSecond))
	} else if in.pace.Limit() != limit {
		in.pace.SetLimit(limit)
		in.pace.SetBurst(burstSeconds * int(t.quota.RequestsPerSecond))
	}
	return t.quota, in
}

func (l *Limiter) doubt(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tenants[name]; t != nil {
		t.readAt = time.Time{}
	}
}
