package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// SandboxState is where a sandbox is in its life.
type SandboxState string

// The states. A pause goes through Saving and Retiring, a resume through Placing and Starting, and a move through all four.
const (
	Placing    SandboxState = "placing" // it has no execution, and is to get one
	Starting   SandboxState = "starting"
	Aborting   SandboxState = "aborting" // its execution did not start, and is being stopped
	Running    SandboxState = "running"
	Saving     SandboxState = "saving"
	Activating SandboxState = "activating" // its execution is to serve again
	Retiring   SandboxState = "retiring"   // its snapshot is whole, and its execution is being stopped
	Paused     SandboxState = "paused"
	Stopping   SandboxState = "stopping"
	Deleted    SandboxState = "deleted"
	Expired    SandboxState = "expired"
	Lost       SandboxState = "lost"
	Revoked    SandboxState = "revoked"
)

// RunRevoked is the Reason of a sandbox that is stopping, or has stopped, for that.
const RunRevoked = "its run was revoked"

// Changing reports whether an operation is under way, which some replica must see through.
func (s SandboxState) Changing() bool {
	return slices.Contains([]SandboxState{Placing, Starting, Aborting, Saving, Activating, Retiring}, s)
}

// Live reports whether the sandbox's end has yet to be recorded.
func (s SandboxState) Live() bool {
	return s.Changing() || s == Running || s == Paused || s == Stopping
}

// Resident reports whether the sandbox may have an execution.
func (s SandboxState) Resident() bool { return s.Live() && s != Paused && s != Placing }

// Limits bound a sandbox.
type Limits struct {
	CPUs      float64 `json:"cpus"`
	MemoryMB  int64   `json:"memory_mb"`
	Processes int64   `json:"processes"`
	DiskMB    int64   `json:"disk_mb"`
}

// Or takes from others what is left at zero.
func (l Limits) Or(others Limits) Limits {
	return Limits{cmp.Or(l.CPUs, others.CPUs), cmp.Or(l.MemoryMB, others.MemoryMB), cmp.Or(l.Processes, others.Processes), cmp.Or(l.DiskMB, others.DiskMB)}
}

// Goal is what an operation is for.
type Goal string

// The goals.
const (
	ToCreate     Goal = "create"
	ToFork       Goal = "fork"
	ToPause      Goal = "pause"
	ToResume     Goal = "resume"
	ToMove       Goal = "move"
	ToRecover    Goal = "recover"
	ToReactivate Goal = "reactivate"
)

// Operation is a sandbox's latest change, with all that another replica needs to finish it.
type Operation struct {
	ID   string `json:"id"`
	Goal Goal   `json:"goal"`
	By   string `json:"by,omitempty"`
	// Worker is where the next execution is to start. If it is empty, any will do, and Avoid least of all.
	Worker    string `json:"worker,omitempty"`
	Avoid     string `json:"avoid,omitempty"`
	FromFiles bool   `json:"from_files,omitempty"`
	// FilesOnly is for a pause, after which memory is not to come back. Timeout is for a resume, and counts from its start.
	FilesOnly bool          `json:"files_only,omitempty"`
	Timeout   time.Duration `json:"timeout,omitempty"`
	// Fallback allows one more start, elsewhere, after one that fails.
	Fallback bool `json:"fallback,omitempty"`
	// FailureCode and Failure say why it did not do what was asked.
	FailureCode string `json:"failure_code,omitempty"`
	Failure     string `json:"failure,omitempty"`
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
	Standing      []capability.Capability
	LabelsApplied int

	CreatedAt, ExpiresAt, ChangedAt time.Time
	// LifetimeLeft waits while it is paused.
	LifetimeLeft time.Duration
	// Session is its worker's, when the execution was placed or last found there.
	Session int64

	// Turn rises whenever a replica takes an operation. Beat rises while that replica lives, and is zero if none has it.
	Turn, Beat int64
	Operation  Operation

	// Snapshot is its latest whole one, and Saving the one that its operation is taking.
	Snapshot, Saving string
	// Timeline rises whenever it goes back, and so forgets something. Recoveries counts the crashes since Snapshot.
	Timeline, Recoveries int64

	// IdleSeconds is zero unless it pauses when idle.
	IdleSeconds    int64
	ResumeOnDemand bool
	PublicPorts    []int

	Settings Settings
	// TimeoutAt, unless it is zero, is an end before its lifetime's, which callers can move.
	TimeoutAt time.Time
}

func (s *Sandbox) fields() []any {
	return []any{
		&s.Route.Sandbox, &s.Run, &s.Tenant, &s.StartedBy, &s.State, &s.Reason, &s.Template,
		&s.Route.Generation, &s.Route.Worker, &s.Route.Substrate, &s.Route.Attempt, document{&s.Limits},
		&s.JournalOffset, document{&s.Standing}, &s.LabelsApplied, instant{&s.CreatedAt}, instant{&s.ExpiresAt},
		instant{&s.ChangedAt}, &s.LifetimeLeft, &s.Limits.MemoryMB, &s.Session, &s.Turn, &s.Beat, document{&s.Operation},
		&s.Snapshot, &s.Saving, &s.Timeline, &s.Recoveries, &s.IdleSeconds, &s.ResumeOnDemand, document{&s.PublicPorts},
		document{&s.Settings}, instant{&s.TimeoutAt}, &s.Settings.Root.Image.ID, &s.Route.Pod, counter{},
	}
}

// ID returns the sandbox's ID.
func (s Sandbox) ID() string { return s.Route.Sandbox }

// Has reports whether the route's execution is the sandbox's present one, at any attempt.
func (s Sandbox) Has(route identity.Route) bool {
	return s.State.Resident() && s.Route.Epoch() == route.Epoch()
}
