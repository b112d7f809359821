// Package pods is the provisioner for Kubernetes: each execution gets a pod of its own, which is a worker with one slot.
// A pod is on record before it is asked for, so replicas share the pools, and any pod that is not on record is an orphan.
package pods

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/ids"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// Pods is a fleet.Provisioner. It is safe for concurrent use.
type Pods struct {
	Store   *store.Store
	Fleet   *fleet.Fleet
	Cluster Cluster
	// Roots returns the certificates by which pods know the control plane.
	Roots func() []byte
	Log   *slog.Logger

	pools atomic.Pointer[[]pool]
	tending
}

// errAPI keeps the cluster's own words from tenants.
var errAPI = fault.New(fault.Unavailable, "Kubernetes gave no pod: its API server is down, or has refused; the server's log says why")

// readPools leaves out a template that it cannot read, so that the others go on.
func (p *Pods) readPools(ctx context.Context) error {
	templates, err := p.Cluster.Templates(ctx)
	if err != nil {
		return err
	}
	var pools []pool
	for _, template := range templates {
		if read, err := readPool(template); err != nil {
			p.Log.Error("a pool is left out", "error", err)
		} else {
			pools = append(pools, read)
		}
	}
	// What names no substrate gets gVisor if there is a pool of that.
	slices.SortStableFunc(pools, func(a, b pool) int { return strings.Compare(b.substrate, a.substrate) })
	p.pools.Store(&pools)
	return nil
}

// poolFor prefers, among those of one substrate, a pool that keeps pods of the right size.
func (p *Pods) poolFor(ctx context.Context, need fleet.Need) (pool, error) {
	if p.pools.Load() == nil {
		if err := p.readPools(ctx); err != nil {
			p.Log.Error("cannot read the pod templates", "error", err)
			return pool{}, errAPI
		}
	}
	pools := *p.pools.Load()
	first := slices.IndexFunc(pools, func(one pool) bool { return need.Substrate == "" || one.substrate == need.Substrate })
	if first < 0 {
		return pool{}, fault.New(fault.Unavailable, "no worker can take it, and there is no pool of pods for %s", cmp.Or(need.Substrate, "any substrate"))
	}
	sized := slices.IndexFunc(pools, func(one pool) bool {
		return one.substrate == pools[first].substrate && one.shape(one.limits) == one.shape(need.Limits)
	})
	return pools[max(first, sized)], nil
}

func newPod(from pool, limits store.Limits) store.Pod {
	return store.Pod{Name: ids.New("writ-"), Shape: from.shape(limits), State: store.PodSpare, DueAt: time.Now().Add(from.timeout)}
}

// order asks for a pod that is on record, and notes its UID, without which it cannot join.
func (p *Pods) order(ctx context.Context, from pool, limits store.Limits, name string) error {
	// A caller that leaves must not leave a pod of unknown UID.
	ctx = context.WithoutCancel(ctx)
	uid, refusal := p.Cluster.Create(ctx, from.pod(name, limits, p.Roots()))
	err := p.Store.Write(ctx, func(tx store.Tx) error {
		if refusal != nil {
			return tx.SpendPod(ctx, name)
		}
		pod, err := tx.Pod(ctx, name)
		if pod.UID = uid; err != nil {
			return err
		}
		return tx.PutPod(ctx, pod)
	})
	if refusal != nil {
		p.Log.Error("cannot create a pod", "pool", from.template.Name, "error", refusal)
		return errAPI
	}
	return err
}

// rejoins paces this process's reviews for pods that have joined before, whose names their tenants know.
var rejoins = rate.NewLimiter(1, 20)

// Join admits a pod that proves, with its bound token, to be the one that was ordered under its name.
func (p *Pods) Join(ctx context.Context, request *pb.JoinRequest) (chain [][]byte, err error) {
	// Anybody can call this, and must not thereby reach the API server.
	switch pod, err := p.Store.Pod(ctx, request.GetName()); {
	case errors.Is(err, store.ErrNotFound):
		return nil, fleet.ErrNotOrdered
	case err != nil:
		return nil, err
	case pod.UID == "":
		return nil, errors.New("a pod has started before its UID was on record")
	case pod.Readiness != store.PodStarting && !rejoins.Allow():
		return nil, errors.New("too many pods are joining again")
	}
	name, uid, err := p.Cluster.Review(ctx, request.GetPodToken())
	if err != nil {
		return nil, err
	}
	if name != request.GetName() {
		return nil, fleet.ErrNotOrdered
	}
	return p.Fleet.JoinPod(ctx, name, uid, request.GetPublicKey())
}
