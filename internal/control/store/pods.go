package store

import (
	"context"
	"time"
)

// PodState is where a pod is in its life. It has one execution at most.
type PodState string

// The states, in their order. Only a held pod can go back.
const (
	PodSpare PodState = "spare" // it is in a pool, and must be ready by DueAt
	PodHeld  PodState = "held"  // it is kept for a sandbox until DueAt
	PodUsed  PodState = "used"
	PodSpent PodState = "spent" // it is to be deleted
	PodGone  PodState = "gone"  // it is forgotten at DueAt
)

// Readiness says whether a pod's worker can take an execution.
type Readiness string

// The kinds of readiness.
const (
	PodStarting Readiness = "starting"
	PodReady    Readiness = "ready"
	PodUnfit    Readiness = "unfit"
)

// Pod is one that has been ordered. Its worker has its name.
type Pod struct {
	Name, UID string
	// Shape is the same for pods that can stand in for each other.
	Shape        string
	State        PodState
	Sandbox, Run string
	DueAt        time.Time
	// Readiness is read from its worker.
	Readiness Readiness
}

func (p *Pod) columns() []any {
	return []any{&p.Name, &p.UID, &p.Shape, &p.State, &p.Sandbox, &p.Run, instant{&p.DueAt}}
}

func (p *Pod) fields() []any { return append(p.columns(), &p.Readiness) }

const podsWhere = `SELECT pods.*, COALESCE((SELECT CASE WHEN session = 0 THEN 'starting' WHEN workers.state = 'ready' AND NOT draining THEN 'ready'
	ELSE 'unfit' END FROM workers WHERE workers.name = pods.name), 'starting') FROM pods WHERE `

// Pod returns one.
func (r Reader) Pod(ctx context.Context, name string) (Pod, error) {
	return one[Pod](ctx, r, podsWhere+"name = $1", name)
}

// SparePods lists those of all pools, oldest first within a shape.
func (r Reader) SparePods(ctx context.Context) ([]Pod, error) {
	return all[Pod](ctx, r, podsWhere+"state = 'spare' ORDER BY shape, name")
}

// OldestSparePods lists a few of one shape.
func (r Reader) OldestSparePods(ctx context.Context, shape string) ([]Pod, error) {
	return all[Pod](ctx, r, podsWhere+"state = 'spare' AND shape = $1 ORDER BY name LIMIT 8", shape)
}

// HeldPods lists those that are kept for a run's sandboxes.
func (r Reader) HeldPods(ctx context.Context, run string) ([]Pod, error) {
	return all[Pod](ctx, r, podsWhere+"state = 'held' AND run = $1", run)
}

// DuePods lists some that are spent, or held or gone past their time.
func (r Reader) DuePods(ctx context.Context, now time.Time) ([]Pod, error) {
	return all[Pod](ctx, r, podsWhere+"state IN ('held', 'spent', 'gone') AND due_at <= $1 LIMIT 256", instant{&now})
}

// PutPod adds a pod, or stores one that was read in this transaction.
func (tx Tx) PutPod(ctx context.Context, p Pod) error {
	return tx.insert(ctx, "pods", p.columns(), `ON CONFLICT (name) DO UPDATE SET uid = excluded.uid, state = excluded.state,
		sandbox = excluded.sandbox, run = excluded.run, due_at = excluded.due_at`)
}

// UsePod fails with ErrNotFound unless the pod is held for the sandbox.
func (tx Tx) UsePod(ctx context.Context, name, sandbox string) error {
	return tx.change(ctx, "UPDATE pods SET state = 'used' WHERE name = $1 AND state = 'held' AND sandbox = $2", name, sandbox)
}

// SpendPod is for one that has no execution. It will get none.
func (tx Tx) SpendPod(ctx context.Context, name string) error {
	return tx.exec(ctx, "UPDATE pods SET state = 'spent', due_at = 0 WHERE name = $1 AND state != 'gone'", name)
}

// DeletePod forgets one, with its worker.
func (tx Tx) DeletePod(ctx context.Context, name string) error {
	if err := tx.exec(ctx, "DELETE FROM workers WHERE name = $1 AND pod != ''", name); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM pods WHERE name = $1", name)
}

// CountHeldPods counts the pods that sandboxes are waiting for.
func (r Reader) CountHeldPods(ctx context.Context) (int64, error) {
	count, err := one[number](ctx, r, "SELECT COUNT(*) FROM pods WHERE state = 'held'")
	return count.value, err
}
