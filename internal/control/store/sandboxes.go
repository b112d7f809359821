package store

import (
	"context"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// SandboxState is where a sandbox is in its life.
type SandboxState string

// The states. In the first three it may have an execution.
const (
	Starting SandboxState = "starting"
	Running  SandboxState = "running"
	Stopping SandboxState = "stopping"
	Deleted  SandboxState = "deleted"
	Expired  SandboxState = "expired"
	Lost     SandboxState = "lost"
	Revoked  SandboxState = "revoked"
)

// RunRevoked is the Reason of a sandbox that is stopping, or has stopped, for that.
const RunRevoked = "its run was revoked"

// Live reports whether the sandbox may have an execution.
func (s SandboxState) Live() bool { return s == Starting || s == Running || s == Stopping }

// Limits bound a sandbox.
type Limits struct {
	CPUs      float64 `json:"cpus"`
	MemoryMB  int64   `json:"memory_mb"`
	Processes int64   `json:"processes"`
	DiskMB    int64   `json:"disk_mb"`
}

// Sandbox is a sandbox with its latest execution. Route.Sandbox is its ID.
type Sandbox struct {
	Route identity.Route
	// Tenant and StartedBy are its run's.
	Run, Tenant, StartedBy string
	State                  SandboxState
	Reason, Template       string
	Limits                 Limits
	// JournalOffset is how much of the execution's journal is in the ledger.
	JournalOffset int64
	// Standing is what it holds outside steps, and LabelsApplied how many of its run's labels its host is known to have been held to.
	Standing             []capability.Capability
	LabelsApplied        int
	CreatedAt, ExpiresAt time.Time
}

func (s *Sandbox) fields() []any {
	return []any{
		&s.Route.Sandbox, &s.Run, &s.Tenant, &s.StartedBy, &s.State, &s.Reason, &s.Template,
		&s.Route.Generation, &s.Route.Worker, &s.Route.Substrate, &s.Route.Attempt,
		document{&s.Limits}, &s.JournalOffset, document{&s.Standing}, &s.LabelsApplied, instant{&s.CreatedAt}, instant{&s.ExpiresAt},
	}
}

// ID returns the sandbox's ID.
func (s Sandbox) ID() string { return s.Route.Sandbox }

// Sandbox returns one, in any state.
func (r Reader) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return one[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE id = $1", id)
}

// Sandboxes lists those that are visible and not deleted.
func (r Reader) Sandboxes(ctx context.Context, v Visible, page Page) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, `SELECT * FROM sandboxes WHERE tenant = $1 AND $2 IN ('', started_by) AND $3 IN ('', run)
		AND state != 'deleted' AND id < $4 ORDER BY id DESC LIMIT $5`, v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit)
}

// LiveSandboxes lists those that may have an execution on a worker.
func (r Reader) LiveSandboxes(ctx context.Context, worker string) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE state IN ('starting', 'running', 'stopping') AND worker = $1", worker)
}

// LiveSandboxesOf lists those of a run that may have an execution.
func (r Reader) LiveSandboxesOf(ctx context.Context, run string) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE run = $1 AND state IN ('starting', 'running', 'stopping')", run)
}

// SandboxesToStop lists those past their lifetime, and those whose start or stop was left unfinished.
func (r Reader) SandboxesToStop(ctx context.Context, now, startedBefore time.Time) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, `SELECT * FROM sandboxes WHERE (state = 'running' AND expires_at <= $1)
		OR state = 'stopping' OR (state = 'starting' AND created_at < $2)`, instant{&now}, instant{&startedBefore})
}

// AddSandbox adds one.
func (tx Tx) AddSandbox(ctx context.Context, s Sandbox) error {
	return tx.insert(ctx, "sandboxes", s.fields(), "")
}

// UpdateSandbox stores what can change of one that was read in this transaction.
func (tx Tx) UpdateSandbox(ctx context.Context, s Sandbox) error {
	return tx.change(ctx, "UPDATE sandboxes SET state = $2, reason = $3, journal_offset = $4, standing = $5, labels_applied = $6 WHERE id = $1",
		s.ID(), s.State, s.Reason, s.JournalOffset, document{s.Standing}, s.LabelsApplied)
}
