package client

import (
	"context"
	"net/http"
	"time"
)

// SandboxRequest asks for a sandbox in a run, or in a new run under a policy.
type SandboxRequest struct {
	Run             string `json:"run,omitempty"`
	Policy          string `json:"policy,omitempty"`
	Template        string `json:"template,omitempty"`
	Worker          string `json:"worker,omitempty"`
	Limits          Limits `json:"limits,omitzero"`
	LifetimeSeconds int64  `json:"lifetime_seconds,omitempty"`
	Snapshot        string `json:"snapshot,omitempty" doc:"Start from it, in its run unless a run or a policy is named"`
	FromFiles       bool   `json:"from_files,omitempty" doc:"Take the snapshot's files alone"`
	IdleSeconds     int64  `json:"idle_seconds,omitempty" doc:"Pause after this long without a call, a step or traffic"`
	ResumeOnDemand  bool   `json:"resume_on_demand,omitempty" doc:"Resume when a call or a port needs it"`
}

// Limits bound a sandbox. What is left at zero gets the server's default.
type Limits struct {
	CPUs      float64 `json:"cpus,omitempty"`
	MemoryMB  int64   `json:"memory_mb,omitempty"`
	Processes int64   `json:"processes,omitempty"`
	DiskMB    int64   `json:"disk_mb,omitempty"`
}

// Sandbox is an environment that commands run in.
type Sandbox struct {
	ID        string    `json:"id"`
	Run       string    `json:"run"`
	State     string    `json:"state" doc:"running, paused, deleted, expired, revoked or lost; on the way, placing, starting, aborting, saving, activating, retiring or stopping"`
	Reason    string    `json:"reason,omitempty" doc:"Why it was lost, or could not resume"`
	Template  string    `json:"template"`
	Execution Execution `json:"execution"`
	Limits    Limits    `json:"limits"`
	// Unenforced names the limits that its worker cannot enforce.
	Unenforced     []string  `json:"unenforced_limits,omitempty"`
	CreatedAt      time.Time `json:"created_at"`
	ExpiresAt      time.Time `json:"expires_at" doc:"While it is paused, when it stops being kept"`
	Snapshot       string    `json:"snapshot,omitempty" doc:"Its latest, which it resumes from or goes back to"`
	IdleSeconds    int64     `json:"idle_seconds,omitempty"`
	ResumeOnDemand bool      `json:"resume_on_demand,omitempty"`
	PublicPorts    []int     `json:"public_ports,omitempty"`
}

// Execution is one incarnation of a sandbox.
type Execution struct {
	Generation int64  `json:"generation"`
	Worker     string `json:"worker"`
	Substrate  string `json:"substrate"`
	Attempt    int64  `json:"attempt"`
	Pod        string `json:"pod,omitempty" doc:"On Kubernetes, the UID of the pod that is its worker"`
}

// CreateSandbox returns when the sandbox is ready for commands.
func (c *Client) CreateSandbox(ctx context.Context, r SandboxRequest) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes").with(r))
}

// Sandbox returns a sandbox that has not been deleted.
func (c *Client) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodGet, "/v1/sandboxes/%s", id))
}

// Sandboxes lists the sandboxes that the key can see, of one run unless that is empty.
func (c *Client) Sandboxes(ctx context.Context, run string, page Page) (List[Sandbox], error) {
	return call[List[Sandbox]](ctx, c, at(http.MethodGet, "/v1/sandboxes").where(page.query("run", run)))
}

// DeleteSandbox returns when its processes are gone and its ledger entries are complete.
func (c *Client) DeleteSandbox(ctx context.Context, id string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/sandboxes/%s", id))
}
