package store

import (
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// Run is one task.
type Run struct {
	ID, Tenant string
	// StartedBy is a key's ID.
	StartedBy     string
	Policy        string
	PolicyVersion int64
	PolicyHash    string
	Metadata      map[string]string
	// RevokedBy is a key's name, or empty.
	RevokedBy string
	// Labels only grow, so their number says whether a holder has been held to the latest.
	Labels        []string
	Spent, Raised budget.Amounts
	CreatedAt     time.Time
}

func (r *Run) fields() []any {
	return []any{
		&r.ID, &r.Tenant, &r.StartedBy, &r.Policy, &r.PolicyVersion, &r.PolicyHash, document{&r.Metadata},
		&r.RevokedBy, document{&r.Labels}, length{&r.Labels}, document{&r.Spent}, document{&r.Raised}, instant{&r.CreatedAt},
	}
}

// State is what a policy decides by.
func (r Run) State() policy.State {
	return policy.State{Labels: r.Labels, Metadata: r.Metadata, Spent: r.Spent, Raised: r.Raised}
}

// RunTerms is the policy that a run began with, as the run narrowed it.
type RunTerms struct {
	RunID        string
	Terms        policy.Terms
	Certificates map[string][]byte
}

func (t *RunTerms) fields() []any {
	return []any{&t.RunID, document{&t.Terms}, document{&t.Certificates}}
}

// Run returns one.
func (r Reader) Run(ctx context.Context, id string) (Run, error) {
	return one[Run](ctx, r, "SELECT * FROM runs WHERE id = $1", id)
}

// RunTerms returns a run's.
func (r Reader) RunTerms(ctx context.Context, run string) (RunTerms, error) {
	return one[RunTerms](ctx, r, "SELECT * FROM run_terms WHERE run = $1", run)
}

// Runs lists those that are visible.
func (r Reader) Runs(ctx context.Context, v Visible, page Page) ([]Run, error) {
	return all[Run](ctx, r, "SELECT * FROM runs WHERE "+v.where("id")+" AND id < $4 ORDER BY id DESC LIMIT $5",
		v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit)
}

// AddRun adds one.
func (tx Tx) AddRun(ctx context.Context, run Run, terms RunTerms) error {
	if err := tx.insert(ctx, "runs", run.fields(), ""); err != nil {
		return err
	}
	return tx.insert(ctx, "run_terms", terms.fields(), "")
}

// UpdateRun stores the revocation, labels and spending of one that was read in this transaction.
func (tx Tx) UpdateRun(ctx context.Context, r Run) error {
	if len(r.Labels) > 0 {
		if err := tx.exec(ctx, "UPDATE sandboxes SET run_labels = $2 WHERE run = $1 AND "+live+" AND run_labels < $2", r.ID, length{&r.Labels}); err != nil {
			return err
		}
	}
	return tx.change(ctx, "UPDATE runs SET revoked_by = $2, labels = $3, label_count = $4, spent = $5, raised = $6 WHERE id = $1",
		r.ID, r.RevokedBy, document{r.Labels}, length{&r.Labels}, document{r.Spent}, document{r.Raised})
}

// RunsStartedBy lists a key's runs that have not been revoked.
func (r Reader) RunsStartedBy(ctx context.Context, key string) ([]Run, error) {
	return all[Run](ctx, r, "SELECT * FROM runs WHERE started_by = $1 AND revoked_by = ''", key)
}
