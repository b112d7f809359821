package pods

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	// holdTime is how long a ready pod waits for a sandbox that is being saved.
	holdTime = 5 * time.Minute
	// statusPoll is how often Kubernetes is asked about a pod that has yet to join.
	statusPoll = 2 * time.Second
	// tries is how many pods in a row may fail for one caller.
	tries = 3
)

// Acquire implements fleet.Provisioner. Workers that are not pods are paid for already, so they come first.
func (p *Pods) Acquire(ctx context.Context, need fleet.Need) (string, error) {
	machine, err := p.Fleet.Acquire(ctx, need)
	if need.Worker != "" || (err == nil && machine != need.Avoid) {
		return machine, err
	}
	name, podErr := p.acquirePod(ctx, need)
	if podErr != nil && err == nil {
		return machine, nil
	}
	return name, podErr
}

func (p *Pods) acquirePod(ctx context.Context, need fleet.Need) (string, error) {
	from, err := p.poolFor(ctx, need)
	if err != nil {
		return "", err
	}
	deadline, trouble := time.Now().Add(from.timeout), ""
	for try := 0; try < tries && time.Now().Before(deadline); try++ {
		pod, isNew, err := p.hold(ctx, from, need)
		if err == nil && isNew {
			err = p.order(ctx, from, need.Limits, pod.Name)
		}
		if err == nil && pod.Readiness != store.PodReady {
			trouble, err = p.await(ctx, &pod, deadline)
		}
		if err != nil {
			return "", err
		}
		if pod.Readiness == store.PodReady && pod.State == store.PodHeld {
			worker, err := p.Store.Worker(ctx, pod.Name)
			if err = cmp.Or(err, need.Check(worker)); err == nil {
				return pod.Name, nil
			} else if fault.Is(err, fault.SnapshotIncompatible) {
				p.Release(ctx, pod.Name, need)
				return "", err
			}
		}
		if err := p.letGo(ctx, pod.Name, need, store.PodSpent); err != nil {
			return "", err
		}
	}
	return "", fault.New(fault.Unavailable, "no pod became ready: %s", cmp.Or(trouble, "it did not join"))
}

// hold keeps for a sandbox the pod that it has already, or else a spare one, or else one that is yet to be ordered.
func (p *Pods) hold(ctx context.Context, from pool, need fleet.Need) (pod store.Pod, isNew bool, err error) {
	err = p.Store.Write(ctx, func(tx store.Tx) error {
		held, err := tx.HeldPods(ctx, need.Run)
		switch own := slices.IndexFunc(held, func(pod store.Pod) bool { return pod.Sandbox == need.Sandbox }); {
		case err != nil:
			return err
		case own >= 0:
			pod = held[own]
		case len(held) >= lifecycle.MaxSandboxes:
			return fault.New(fault.LimitExceeded, "the run is waiting for %d pods, which is the limit", len(held))
		default:
			if err := requireShortQueue(ctx, tx, need); err != nil {
				return err
			}
			if pod, err = bestSpare(ctx, tx, from.shape(need.Limits), need); err != nil {
				return err
			}
		}
		if isNew = pod.Name == ""; isNew {
			pod = newPod(from, need.Limits)
		}
		pod.State, pod.Sandbox, pod.Run, pod.DueAt = store.PodHeld, need.Sandbox, need.Run, time.Now().Add(from.timeout+holdTime)
		return tx.PutPod(ctx, pod)
	})
	return pod, isNew, err
}

// maxWaiting is how many sandboxes may wait for pods before only those that are moving get one.
const maxWaiting = 512

func requireShortQueue(ctx context.Context, tx store.Tx, need fleet.Need) error {
	waiting, err := tx.CountHeldPods(ctx)
	if err == nil && waiting >= maxWaiting && need.Avoid == "" {
		return fault.New(fault.Unavailable, "%d sandboxes are waiting for pods, which is the limit", waiting)
	}
	return err
}

// bestSpare returns one that is ready and fits, or else the one that has been starting the longest, or none.
func bestSpare(ctx context.Context, tx store.Tx, shape string, need fleet.Need) (best store.Pod, err error) {
	spares, err := tx.OldestSparePods(ctx, shape)
	for _, pod := range spares {
		if pod.Readiness == store.PodReady {
			if worker, err := tx.Worker(ctx, pod.Name); err != nil || need.Check(worker) == nil {
				return pod, err
			}
		} else if pod.Readiness == store.PodStarting && pod.UID != "" && best.Name == "" {
			best = pod
		}
	}
	return best, err
}

// await reads a held pod again until it is ready or never will be, or the deadline. It returns what Kubernetes last had against it.
func (p *Pods) await(ctx context.Context, pod *store.Pod, deadline time.Time) (trouble string, err error) {
	for began := time.Now(); time.Now().Before(deadline); {
		settled := false
		waiting, cancel := context.WithTimeout(ctx, min(statusPoll, time.Until(deadline)))
		err = p.Store.Await(waiting, func() (_ bool, err error) {
			*pod, err = p.Store.Pod(ctx, pod.Name)
			settled = pod.Readiness != store.PodStarting || pod.State != store.PodHeld
			return settled, err
		})
		// Without a UID by now, the replica that was ordering it has died.
		if cancel(); cmp.Or(err, ctx.Err()) != nil || settled || (pod.UID == "" && time.Since(began) > apiPatience) {
			break
		}
		if status, err := p.Cluster.Status(ctx, pod.Name); err == nil && pod.UID != "" {
			if trouble = troubleOf(status); status.Phase == core.PodFailed || status.Phase == core.PodSucceeded {
				break
			}
		}
	}
	return trouble, cmp.Or(err, ctx.Err())
}

// troubleOf has only Kubernetes' codes, since its messages describe the cluster.
func troubleOf(status core.PodStatus) string {
	reason := status.Reason
	for _, condition := range status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			reason = cmp.Or(reason, condition.Reason)
		}
	}
	for _, container := range status.ContainerStatuses {
		if container.State.Waiting != nil {
			reason = cmp.Or(reason, container.State.Waiting.Reason)
		}
	}
	return reason
}

// Release implements fleet.Provisioner. Nothing has run in the pod, so it is spare again.
func (p *Pods) Release(ctx context.Context, worker string, need fleet.Need) {
	_ = p.letGo(ctx, worker, need, store.PodSpare) // otherwise its hold runs out
}

func (p *Pods) letGo(ctx context.Context, name string, need fleet.Need, state store.PodState) error {
	return p.Store.Write(ctx, func(tx store.Tx) error {
		pod, err := tx.Pod(ctx, name)
		if errors.Is(err, store.ErrNotFound) || (err == nil && (pod.State != store.PodHeld || pod.Sandbox != need.Sandbox)) {
			return nil
		}
		pod.State, pod.Sandbox, pod.Run, pod.DueAt = state, "", "", time.Time{}
		return cmp.Or(err, tx.PutPod(ctx, pod))
	})
}
