package store

import (
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// StepState is where a step is in its life.
type StepState string

// The states.
const (
	StepOpen    StepState = "open"
	StepClosed  StepState = "closed"
	StepExpired StepState = "expired"
)

// Step is a step that was granted.
type Step struct {
	ID, Sandbox, Run string
	State            StepState
	Request          policy.Request
	// Granted is the request's capabilities with every_step added.
	Granted              []capability.Capability
	Revision             int64
	CreatedAt, ExpiresAt time.Time
}

func (s *Step) fields() []any {
	return []any{&s.ID, &s.Sandbox, &s.Run, &s.State, document{&s.Request}, document{&s.Granted}, &s.Revision, instant{&s.CreatedAt}, instant{&s.ExpiresAt}}
}

// Holds reports whether the step is open and within its deadline.
func (s Step) Holds(now time.Time) bool { return s.State == StepOpen && now.Before(s.ExpiresAt) }

// Step returns one.
func (r Reader) Step(ctx context.Context, id string) (Step, error) {
	return one[Step](ctx, r, "SELECT * FROM steps WHERE id = $1", id)
}

// Steps lists a sandbox's.
func (r Reader) Steps(ctx context.Context, sandbox string, page Page) ([]Step, error) {
	return all[Step](ctx, r, "SELECT * FROM steps WHERE sandbox = $1 AND id < $2 ORDER BY id DESC LIMIT $3", sandbox, page.before(), page.Limit)
}

// OpenSteps lists those of a sandbox whose end has not been recorded.
func (r Reader) OpenSteps(ctx context.Context, sandbox string) ([]Step, error) {
	return all[Step](ctx, r, "SELECT * FROM steps WHERE state = 'open' AND sandbox = $1 ORDER BY expires_at", sandbox)
}

// OverdueSteps lists those past their deadline whose end has not been recorded.
func (r Reader) OverdueSteps(ctx context.Context, now time.Time) ([]Step, error) {
	return all[Step](ctx, r, "SELECT * FROM steps WHERE state = 'open' AND expires_at <= $1", instant{&now})
}

// PutStep adds a step, or stores the state, revision and deadline of one that was read in this transaction.
func (tx Tx) PutStep(ctx context.Context, s Step) error {
	return tx.insert(ctx, "steps", s.fields(), `ON CONFLICT (id) DO UPDATE
		SET state = excluded.state, revision = excluded.revision, expires_at = excluded.expires_at`)
}

// EndStep records that an open step ended at some time: as expired if that was past its deadline, or else as closed.
func (tx Tx) EndStep(ctx context.Context, s *Step, at time.Time, by, reason string) error {
	entry := ledger.Entry{Kind: ledger.StepExpired, Sandbox: s.Sandbox, Step: s.ID, Name: s.Request.Step, ExpiresAt: s.ExpiresAt}
	closed := s.Holds(at)
	if s.State = StepExpired; closed {
		s.State = StepClosed
		entry.Kind, entry.By, entry.Reason, entry.ExpiresAt = ledger.StepClosed, by, reason, time.Time{}
	}
	if err := tx.PutStep(ctx, *s); err != nil {
		return err
	}
	return tx.Append(ctx, s.Run, entry)
}
