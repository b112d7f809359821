// Package ledger defines a run's record: JSON lines, each of which names the
// SHA-256 of the line before it, closed by a signed head.
package ledger

import (
	"encoding/json"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/egress"
	"github.com/writ-sandbox/writ/internal/authority/identity"
)

// Version is the format's version. It stands in every chain's first entry and in its head.
const Version = 1

// Kind says what an entry records.
type Kind string

// The kinds of entry.
const (
	RunStarted          Kind = "run.started"
	ExecutionStarted    Kind = "execution.started"
	ExecutionActivated  Kind = "execution.activated" // the same generation, with a higher attempt
	ExecutionEnded      Kind = "execution.ended"
	SnapshotTaken       Kind = "snapshot.taken"
	PortShared          Kind = "port.shared"    // Code says who may reach Port
	EgressChanged       Kind = "egress.changed" // Egress is the sandbox's own cut from now on
	StepGranted         Kind = "step.granted"
	StepRefused         Kind = "step.refused"
	StepRenewed         Kind = "step.renewed"
	StepRegranted       Kind = "step.regranted" // to a new execution, with the same deadline and at no cost
	StepAdopted         Kind = "step.adopted"   // Adopt is the process that it has from now on, if any
	StepClosed          Kind = "step.closed"
	StepExpired         Kind = "step.expired"
	StepRevoked         Kind = "step.revoked"
	StepNarrowed        Kind = "step.narrowed"    // Capabilities is what it keeps under the run's new labels
	StandingChanged     Kind = "standing.changed" // likewise
	EscalationRequested Kind = "escalation.requested"
	EscalationDecided   Kind = "escalation.decided"
	RunLabelled         Kind = "run.labelled"
	RunRevoked          Kind = "run.revoked"
	Use                 Kind = "use"
	Denial              Kind = "denial"
	ArmStopped          Kind = "arm.stopped" // Code is the cause, and Motion has the time and the distance
	Throttled           Kind = "throttled"   // Count actions were refused for coming too fast to record
	Gap                 Kind = "gap"         // an execution's journal may have lost its end
	Head                Kind = "head"
)

// The decisions on an escalation.
const (
	Approved = "approved"
	Denied   = "denied"
)

// The Reason of an ExecutionStarted that begins from a Snapshot.
const (
	Resumed  = "resumed"
	Moved    = "moved"
	Restored = "restored"
	Forked   = "forked"
)

// CodePaused is the Code of an ExecutionEnded that leaves the sandbox, and its steps, for a later execution.
const CodePaused = "paused"

// The Code of a PortShared.
const (
	SharedPublic  = "public"
	SharedPrivate = "private"
	SharedToken   = "token"
)

// ByPolicy stands for a key's name where a rule has decided. No key can have this name.
const ByPolicy = "policy"

// Entry is one line. Which fields are set depends on its kind.
type Entry struct {
	Seq  int64     `json:"seq"`
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	Prev string    `json:"prev,omitempty"`

	Version    int                      `json:"version,omitempty"`
	Run        string                   `json:"run,omitempty"`
	Tenant     string                   `json:"tenant,omitempty"`
	PolicyName string                   `json:"policy_name,omitempty"`
	PolicyHash string                   `json:"policy_hash,omitempty"`
	Policy     json.RawMessage          `json:"policy,omitempty"`
	Scope      *[]capability.Capability `json:"scope,omitempty"`
	Budget     json.RawMessage          `json:"budget,omitempty"` // the run's own
	Labels     []string                 `json:"labels,omitempty"` // all that the run has
	Metadata   map[string]string        `json:"metadata,omitempty"`

	By        string          `json:"by,omitempty"`
	Sandbox   string          `json:"sandbox,omitempty"`
	Execution *identity.Route `json:"execution,omitempty"`
	Snapshot  string          `json:"snapshot,omitempty"`
	Egress    egress.Filter   `json:"egress,omitzero"`

	Step         string                  `json:"step,omitempty"`
	Name         string                  `json:"name,omitempty"`
	Capabilities []capability.Capability `json:"capabilities,omitempty"`
	Adopt        int                     `json:"adopt,omitempty"`
	TTLSeconds   float64                 `json:"ttl_seconds,omitempty"`
	ExpiresAt    time.Time               `json:"expires_at,omitzero"`
	// Request is the capability request, in the entry that first answers it.
	Request json.RawMessage `json:"request,omitempty"`

	Rule     string                  `json:"rule,omitempty"`
	Decision string                  `json:"decision,omitempty"`
	Beyond   []capability.Capability `json:"beyond,omitempty"`
	Raise    budget.Amounts          `json:"raise,omitzero"`

	Action
	Evidence
	Count     int64  `json:"count,omitempty"`
	Signature string `json:"signature,omitempty"`
}

// Action describes a use or a denial. Code and Reason also explain refusals and endings.
type Action struct {
	Command    string                    `json:"command,omitempty"`
	Driver     string                    `json:"driver,omitempty"` // browser or desktop, if traffic came from there
	Protocol   string                    `json:"protocol,omitempty"`
	Method     string                    `json:"method,omitempty"`
	Host       string                    `json:"host,omitempty"`
	Port       int                       `json:"port,omitempty"`
	Path       string                    `json:"path,omitempty"`
	Query      bool                      `json:"query,omitempty"`
	MCP        string                    `json:"mcp,omitempty"` // the method of an MCP message
	Tool       string                    `json:"tool,omitempty"`
	App        string                    `json:"app,omitempty"` // of a desktop
	Arm        string                    `json:"arm,omitempty"`
	BytesOut   int64                     `json:"bytes_out,omitempty"`
	Sums       map[string]budget.Decimal `json:"sums,omitempty"`
	Credential bool                      `json:"credential,omitempty"`
	Code       string                    `json:"code,omitempty"`
	Reason     string                    `json:"reason,omitempty"`
	Needs      *capability.Capability    `json:"needs,omitempty"`
}

// IsInbound reports whether the action is a caller's, on a service port. Its Method is then http, websocket or tcp.
func (a Action) IsInbound() bool { return a.Protocol == string(capability.ServicePort) }

// IsDriven reports whether the action is a driver's. Its Protocol is then the capability's type, and its Method what was done.
func (a Action) IsDriven() bool { return capability.Type(a.Protocol).IsDriver() }

// Observation is a line of a host's journal. Its few fields are all that a host can put in the ledger.
type Observation struct {
	Kind  Kind      `json:"kind"`
	Time  time.Time `json:"time"`
	Step  string    `json:"step,omitempty"`
	Count int64     `json:"count,omitempty"`
	Action
	Evidence
	Timing *Timing `json:"timing,omitempty"`
}

// Timed is the kind of an Observation that is for a trace, and not for the ledger.
const Timed Kind = "timed"

// Timing is how a request at the gateway went. It ended at its Observation's time.
type Timing struct {
	// Parent is a W3C traceparent.
	Parent  string  `json:"parent"`
	Seconds float64 `json:"seconds"`
	// Status is the upstream's, if that answered.
	Status int `json:"status,omitempty"`
}

// Entry converts the observation, and reports whether a host may write its kind.
func (o Observation) Entry(sandbox string) (Entry, bool) {
	entry := Entry{Kind: o.Kind, Time: o.Time, Sandbox: sandbox, Step: o.Step, Action: o.Action, Evidence: o.Evidence, Count: o.Count}
	return entry, o.Kind == Use || o.Kind == Denial || o.Kind == Throttled
}
