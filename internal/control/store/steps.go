package store

import (
	"cmp"
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

// StepState is where a step is in its life.
type StepState string

// The states. The first two are live.
const (
	StepPending StepState = "pending"
	StepOpen    StepState = "open"
	StepDenied  StepState = "denied"
	StepClosed  StepState = "closed"
	StepExpired StepState = "expired"
	StepRevoked StepState = "revoked"
)

// Live reports whether the step's end has yet to be recorded.
func (s StepState) Live() bool { return s == StepPending || s == StepOpen }

// Step is a step that was granted or escalated.
type Step struct {
	ID, Sandbox, Run string
	State            StepState
	// AskedBy is a key's ID.
	AskedBy string
	Request policy.Request
	// Granted is the request's capabilities with every_step added. While the step is pending, it is what it would get.
	Granted    []capability.Capability
	Escalation *Escalation
	// Borrower is set for a loan to a held request.
	Borrower *grant.Borrower
	// RevokedBy is set from when a revocation begins.
	RevokedBy string
	Revision  int64
	// LabelsApplied is how many of its run's labels its host is known to have held it to.
	LabelsApplied int
	// ExpiresAt is, for a pending step, when it stops waiting.
	CreatedAt, ExpiresAt time.Time
}

// Escalation is a step's latest, and what became of it.
type Escalation struct {
	Asked policy.Escalation `json:"asked"`
	TTL   time.Duration     `json:"ttl"`
	// RequestedBy and DecidedBy are names. Principal is the asker's key or, for a run's key, the key that started the run.
	RequestedBy string `json:"requested_by"`
	Principal   string `json:"principal"`
	DecidedBy   string `json:"decided_by,omitempty"`
	Note        string `json:"note,omitempty"`
	Announced   bool   `json:"announced,omitempty"`
}

func (s *Step) fields() []any {
	return []any{
		&s.ID, &s.Sandbox, &s.Run, &s.State, &s.AskedBy, document{&s.Request}, document{&s.Granted}, document{&s.Escalation}, document{&s.Borrower},
		&s.RevokedBy, &s.Revision, &s.LabelsApplied, instant{&s.CreatedAt}, instant{&s.ExpiresAt},
	}
}

// Holds reports whether the step is open, unrevoked and within its deadline.
func (s Step) Holds(now time.Time) bool {
	return s.State == StepOpen && s.RevokedBy == "" && now.Before(s.ExpiresAt)
}

// Waits reports whether the step can still be decided.
func (s Step) Waits(now time.Time) bool { return s.State == StepPending && now.Before(s.ExpiresAt) }

// Step returns one.
func (r Reader) Step(ctx context.Context, id string) (Step, error) {
	return one[Step](ctx, r, "SELECT * FROM steps WHERE id = $1", id)
}

// Steps lists a sandbox's.
func (r Reader) Steps(ctx context.Context, sandbox string, page Page) ([]Step, error) {
	return all[Step](ctx, r, "SELECT * FROM steps WHERE sandbox = $1 AND id < $2 ORDER BY id DESC LIMIT $3", sandbox, page.before(), page.Limit)
}

// liveSteps is spelled as the index is, so that queries cost what is live rather than what has ever been.
const liveSteps = "SELECT * FROM steps WHERE state IN ('open', 'pending') AND "

// LiveSteps lists those of a run's sandbox, or of all its sandboxes if that is empty.
func (r Reader) LiveSteps(ctx context.Context, run, sandbox string) ([]Step, error) {
	return all[Step](ctx, r, liveSteps+"run = $1 AND $2 IN ('', sandbox) ORDER BY created_at", run, sandbox)
}

// LiveStepsAskedBy lists a key's.
func (r Reader) LiveStepsAskedBy(ctx context.Context, key string) ([]Step, error) {
	return all[Step](ctx, r, liveSteps+"asked_by = $1", key)
}

// OverdueSteps lists the live ones that are past their deadline, or whose revocation is unconfirmed.
func (r Reader) OverdueSteps(ctx context.Context, now time.Time) ([]Step, error) {
	return all[Step](ctx, r, liveSteps+"expires_at <= $1 AND revoked_by = '' UNION ALL "+liveSteps+"revoked_by != ''", instant{&now})
}

// StepsCutShort lists the latest of a sandbox's that were closed or revoked, and whose deadlines have yet to pass.
func (r Reader) StepsCutShort(ctx context.Context, sandbox string, now time.Time) ([]Step, error) {
	return all[Step](ctx, r, `SELECT * FROM steps WHERE sandbox = $1 AND expires_at > $2 AND (state = 'closed' OR revoked_by != '')
		ORDER BY id DESC LIMIT 1024`, sandbox, instant{&now})
}

// PendingSteps lists those that wait, oldest first: of the visible runs, or of all if that is nil.
func (r Reader) PendingSteps(ctx context.Context, v *Visible, now time.Time) ([]Step, error) {
	const waiting = "SELECT * FROM steps WHERE state = 'pending' AND expires_at > $1 "
	if v == nil {
		return all[Step](ctx, r, waiting+"ORDER BY created_at", instant{&now})
	}
	return all[Step](ctx, r, waiting+`AND EXISTS (SELECT 1 FROM runs WHERE id = run AND tenant = $2 AND $3 IN ('', started_by) AND $4 IN ('', id))
		ORDER BY created_at LIMIT 1000`, instant{&now}, v.Tenant, v.StartedBy, v.Run)
}

// RunsBehindTheirLabels lists those with a running sandbox that has yet to be held to their latest labels.
func (r Reader) RunsBehindTheirLabels(ctx context.Context) ([]Run, error) {
	return all[Run](ctx, r, "SELECT * FROM runs WHERE id IN (SELECT run FROM sandboxes WHERE state = 'running' AND labels_applied < run_labels)")
}

// PutStep adds a step, or stores what can change of one that was read in this transaction.
func (tx Tx) PutStep(ctx context.Context, s Step) error {
	return tx.insert(ctx, "steps", s.fields(), `ON CONFLICT (id) DO UPDATE SET state = excluded.state, granted = excluded.granted,
		escalation = excluded.escalation, revoked_by = excluded.revoked_by, revision = excluded.revision,
		labels_applied = excluded.labels_applied, expires_at = excluded.expires_at, request = excluded.request`)
}

// EndStep records that a live step ended at some time: as denied if it was pending, or else as revoked, expired or closed.
func (tx Tx) EndStep(ctx context.Context, s *Step, at time.Time, by, reason string) error {
	entry := ledger.Entry{Sandbox: s.Sandbox, Step: s.ID, Name: s.Request.Step, By: by, Action: ledger.Action{Reason: reason}}
	switch {
	case s.State == StepPending:
		if entry.By = cmp.Or(by, ledger.ByPolicy); !s.Waits(at) {
			entry.By, entry.Reason = ledger.ByPolicy, "nobody decided in time"
		}
		s.State, entry.Kind, entry.Decision, entry.Rule = StepDenied, ledger.EscalationDecided, ledger.Denied, s.Escalation.Asked.Rule
		s.Escalation.DecidedBy, s.Escalation.Note = entry.By, entry.Reason
	case s.RevokedBy != "":
		s.State, entry.Kind, entry.By = StepRevoked, ledger.StepRevoked, s.RevokedBy
	case s.Holds(at):
		s.State, entry.Kind = StepClosed, ledger.StepClosed
	default:
		s.State, entry.Kind, entry.By, entry.Reason, entry.ExpiresAt = StepExpired, ledger.StepExpired, "", "", s.ExpiresAt
	}
	if err := tx.PutStep(ctx, *s); err != nil {
		return err
	}
	return tx.Append(ctx, s.Run, entry)
}
