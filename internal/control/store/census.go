package store

import "context"

// Count is how many things of one kind are in one state. Only sandboxes and steps have a tenant.
type Count struct {
	Kind, Tenant, State string
	Number              int64
}

func (c *Count) fields() []any { return []any{&c.Kind, &c.Tenant, &c.State, &c.Number} }

// Census counts the live sandboxes and steps, the workers, their slots, and the pools.
func (r Reader) Census(ctx context.Context) ([]Count, error) {
	return all[Count](ctx, r, `SELECT 'sandboxes', tenant, state, COUNT(*) FROM sandboxes WHERE `+live+` GROUP BY tenant, state
		UNION ALL SELECT 'steps', tenant, steps.state, COUNT(*) FROM steps JOIN runs ON runs.id = run WHERE steps.state IN ('open', 'pending') GROUP BY tenant, steps.state
		UNION ALL SELECT 'workers', '', state, COUNT(*) FROM workers WHERE pod = '' OR state != 'lost' GROUP BY state
		UNION ALL SELECT 'pool_pods', '', COALESCE(workers.state, 'starting'), COUNT(*) FROM pods LEFT JOIN workers ON workers.name = pods.name
			WHERE pods.state = 'spare' GROUP BY workers.state`)
}

// Pooled counts the sandboxes that are ready in the pools of ready workers.
func (r Reader) Pooled(ctx context.Context) (count int64, err error) {
	workers, err := all[Worker](ctx, r, "SELECT * FROM workers WHERE pod = '' AND state = 'ready'")
	for _, worker := range workers {
		count += worker.Pooled
	}
	return count, err
}
