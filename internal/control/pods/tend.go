package pods

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// surveyInterval is how often templates, and a page of pods, are read. It is also the pause after an order has failed.
	surveyInterval = 5 * time.Second
	// remembered is how long calls that were under way can still find that a deleted pod has no lease.
	remembered = time.Minute
	// atOnce is how many pods a replica creates, or deletes, together.
	atOnce = 16
	// mostOrdered keeps the filling of a large pool from holding up the rest.
	mostOrdered = 128
)

// tending belongs to Tend.
type tending struct {
	surveyed, refused time.Time
	nextPage          string
}

// Tend deletes the pods that are spent or orphaned, and fills the pools. One goroutine of each replica calls it, as often as it likes.
func (p *Pods) Tend(ctx context.Context) error {
	err := p.collect(ctx)
	if time.Since(p.surveyed) >= surveyInterval {
		err = errors.Join(err, p.readPools(ctx), p.collectOrphans(ctx))
		p.surveyed = time.Now()
	}
	if pools := p.pools.Load(); pools != nil && time.Since(p.refused) >= surveyInterval {
		if failure := p.fill(ctx, *pools); failure != nil {
			err, p.refused = errors.Join(err, failure), time.Now()
		}
	}
	return err
}

// collect dismisses a pod before it deletes it. If the deletion fails, the pod is an orphan.
func (p *Pods) collect(ctx context.Context) error {
	if due, err := p.Store.DuePods(ctx, time.Now()); len(due) == 0 {
		return err
	}
	var dismissed []store.Pod
	err := p.Store.Write(ctx, func(tx store.Tx) error {
		due, err := tx.DuePods(ctx, time.Now())
		for _, pod := range due {
			if pod.State == store.PodGone {
				err = cmp.Or(err, tx.DeletePod(ctx, pod.Name))
			} else {
				err, dismissed = cmp.Or(err, dismiss(ctx, tx, pod)), append(dismissed, pod)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return each(dismissed, func(pod store.Pod) error { return p.Cluster.Delete(ctx, pod.Name, pod.UID) })
}

// dismiss need not wait for the pod's lease, since it has no execution.
func dismiss(ctx context.Context, tx store.Tx, pod store.Pod) error {
	worker, err := tx.Worker(ctx, pod.Name)
	if err == nil && worker.Pod != "" {
		worker.State, worker.Session = store.WorkerLost, worker.Session+1
		err = tx.PutWorker(ctx, worker)
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	pod.State, pod.DueAt = store.PodGone, time.Now().Add(remembered)
	return cmp.Or(err, tx.PutPod(ctx, pod))
}

// collectOrphans looks at one page of pods.
func (p *Pods) collectOrphans(ctx context.Context) error {
	page, next, err := p.Cluster.List(ctx, p.nextPage)
	var orphans []store.Pod
	for _, found := range page {
		pod, readErr := p.Store.Pod(ctx, found.Name)
		switch {
		case readErr != nil && !errors.Is(readErr, store.ErrNotFound):
			return readErr
		case found.DeletionTimestamp != nil:
		case readErr != nil || pod.State == store.PodGone || (pod.UID != "" && pod.UID != string(found.UID)):
			orphans = append(orphans, store.Pod{Name: found.Name, UID: string(found.UID)})
		}
	}
	p.nextPage = next
	return cmp.Or(err, each(orphans, func(pod store.Pod) error { return p.Cluster.Delete(ctx, pod.Name, pod.UID) }))
}

type order struct {
	from pool
	pod  store.Pod
}

// fill decides in a transaction, so that replicas do not both order what is missing.
func (p *Pods) fill(ctx context.Context, pools []pool) error {
	orders, surplus, err := plan(ctx, p.Store.Reader, pools)
	if err != nil || len(orders)+len(surplus) == 0 {
		return err
	}
	err = p.Store.Write(ctx, func(tx store.Tx) error {
		orders, surplus, err = plan(ctx, tx.Reader, pools)
		for _, name := range surplus {
			err = cmp.Or(err, tx.SpendPod(ctx, name))
		}
		for _, o := range orders {
			err = cmp.Or(err, tx.PutPod(ctx, o.pod))
		}
		return err
	})
	if err != nil {
		return err
	}
	return each(orders, func(o order) error { return p.order(ctx, o.from, o.from.limits, o.pod.Name) })
}

func plan(ctx context.Context, db store.Reader, pools []pool) (orders []order, surplus []string, err error) {
	missing := map[string]int{}
	for _, one := range pools {
		missing[one.shape(one.limits)] = one.ready
	}
	spares, err := db.SparePods(ctx)
	for _, pod := range spares {
		if late := pod.Readiness == store.PodStarting && time.Now().After(pod.DueAt); late || pod.Readiness == store.PodUnfit || missing[pod.Shape] == 0 {
			surplus = append(surplus, pod.Name)
		} else {
			missing[pod.Shape]--
		}
	}
	for _, one := range pools {
		for range min(missing[one.shape(one.limits)], mostOrdered) {
			orders = append(orders, order{one, newPod(one, one.limits)})
		}
	}
	return orders, surplus, err
}

func each[T any](all []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, one := range all {
		group.Go(func() error { return do(one) })
	}
	return group.Wait()
}
