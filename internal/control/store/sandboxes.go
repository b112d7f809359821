package store

import (
	"context"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// These spell the predicates of SandboxState.
const (
	underWay = "'starting', 'aborting', 'saving', 'activating', 'retiring'"
	changing = "state IN ('placing', " + underWay + ")"
	resident = "state IN ('running', 'stopping', " + underWay + ")"
	live     = "state IN ('running', 'stopping', 'paused', 'placing', " + underWay + ")"
)

// Sandbox returns one, in any state.
func (r Reader) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return one[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE id = $1", id)
}

// Sandboxes lists those that are visible and not deleted.
func (r Reader) Sandboxes(ctx context.Context, v Visible, page Page) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+v.where("run")+" AND state != 'deleted' AND id < $4 ORDER BY id DESC LIMIT $5",
		v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit)
}

// Residents lists those that may have an execution on a worker.
func (r Reader) Residents(ctx context.Context, worker string) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+resident+" AND worker = $1", worker)
}

// ResidentsBefore lists those of them that have not been found there in a session or since.
func (r Reader) ResidentsBefore(ctx context.Context, worker string, session int64) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+resident+" AND worker = $1 AND session < $2", worker, session)
}

type epoch struct {
	identity.Route
	state SandboxState
}

func (e *epoch) fields() []any {
	return []any{&e.Sandbox, &e.Generation, &e.Worker, &e.Substrate, &e.Pod, &e.state}
}

// Epochs returns those of the executions that some sandboxes may have.
func (r Reader) Epochs(ctx context.Context, sandboxes ...string) (map[identity.Route]bool, error) {
	// Each query has as many places as the next, so that it is prepared once.
	const atOnce = 32
	set := map[identity.Route]bool{}
	for some := range slices.Chunk(sandboxes, atOnce) {
		ids := make([]any, atOnce)
		for i := range ids {
			ids[i] = some[i%len(some)]
		}
		found, err := all[epoch](ctx, r, "SELECT id, generation, worker, substrate, pod, state FROM sandboxes WHERE id IN ("+places(atOnce)+")", ids...)
		if err != nil {
			return nil, err
		}
		for _, e := range found {
			if e.state.Resident() {
				set[e.Route] = true
			}
		}
	}
	return set, nil
}

// LiveSandboxesOf lists those of a run that have not ended.
func (r Reader) LiveSandboxesOf(ctx context.Context, run string) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE run = $1 AND "+live, run)
}

// ChangingSandboxes lists those with an operation under way.
func (r Reader) ChangingSandboxes(ctx context.Context) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+changing)
}

// SandboxesThatIdle lists the running ones of a worker that pause when idle.
func (r Reader) SandboxesThatIdle(ctx context.Context, worker string) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE state = 'running' AND worker = $1 AND idle_seconds > 0", worker)
}

// SandboxesToStop lists those past their lifetime, and those whose stop was left unfinished.
func (r Reader) SandboxesToStop(ctx context.Context, now time.Time) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE (state IN ('running', 'paused') AND expires_at <= $1) OR state = 'stopping'", instant{&now})
}

// TimedOutSandboxes lists the running ones that are past their timeout.
func (r Reader) TimedOutSandboxes(ctx context.Context, now time.Time) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE state = 'running' AND timeout_at BETWEEN 1 AND $1", instant{&now})
}

// LiveSandboxes lists those that have not ended, oldest first: of the visible runs, or of all if that is nil.
func (r Reader) LiveSandboxes(ctx context.Context, v *Visible) ([]Sandbox, error) {
	if v == nil {
		return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+live+" ORDER BY id")
	}
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+live+" AND state != 'deleted' AND "+v.where("run")+" ORDER BY id", v.Tenant, v.StartedBy, v.Run)
}

// AddSandbox adds one.
func (tx Tx) AddSandbox(ctx context.Context, s Sandbox) error {
	return tx.insert(ctx, "sandboxes", s.fields(), "")
}

// UpdateSandbox stores what can change of one that was read in this transaction.
func (tx Tx) UpdateSandbox(ctx context.Context, s Sandbox) error {
	return tx.change(ctx, `UPDATE sandboxes SET state = $2, reason = $3, journal_offset = $4, standing = $5, labels_applied = $6,
		generation = $7, worker = $8, substrate = $9, attempt = $10, expires_at = $11, changed_at = $12, lifetime_left = $13,
		session = $14, turn = $15, beat = $16, operation = $17, snapshot = $18, saving = $19, timeline = $20, recoveries = $21,
		public_ports = $22,
		settings = $23, timeout_at = $24, pod = $25 WHERE id = $1`,
		s.ID(), s.State, s.Reason, s.JournalOffset, document{s.Standing}, s.LabelsApplied,
		s.Route.Generation, s.Route.Worker, s.Route.Substrate, s.Route.Attempt, instant{&s.ExpiresAt}, instant{&s.ChangedAt}, s.LifetimeLeft,
		s.Session, s.Turn, s.Beat, document{s.Operation}, s.Snapshot, s.Saving, s.Timeline, s.Recoveries, document{s.PublicPorts},
		document{s.Settings}, instant{&s.TimeoutAt}, s.Route.Pod)
}

// SetBeat fails with ErrNotFound if the sandbox is at another turn.
func (tx Tx) SetBeat(ctx context.Context, sandbox string, turn, beat int64) error {
	return tx.change(ctx, "UPDATE sandboxes SET beat = $3 WHERE id = $1 AND turn = $2", sandbox, turn, beat)
}
