package client

import (
	"context"
	"io"
	"net/http"
	"time"
)

// RunRequest starts a run. It may only narrow the policy.
type RunRequest struct {
	Policy string `json:"policy,omitempty"`
	// Scope is the policy's if it is nil. An empty one allows nothing.
	Scope    []Capability      `json:"scope,omitzero"`
	Budget   Budget            `json:"budget,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Budget limits a run.
type Budget struct {
	MaxTTL string `json:"max_ttl,omitempty" doc:"The longest step, such as 5m"`
}

// Run is one task: a policy, a budget and a ledger.
type Run struct {
	ID            string            `json:"id"`
	Policy        string            `json:"policy"`
	PolicyVersion int64             `json:"policy_version"`
	PolicyHash    string            `json:"policy_hash"`
	Scope         []Capability      `json:"scope,omitzero"`
	Budget        Budget            `json:"budget"`
	Spent         Spending          `json:"spent"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	CreatedAt     time.Time         `json:"created_at"`
	Key           string            `json:"key,omitempty" doc:"Good for this run alone. Shown once, when the run starts"`
}

// Spending is what a run has used.
type Spending struct {
	Steps int64 `json:"steps" doc:"Renewals count too"`
}

// CreateRun starts a run.
func (c *Client) CreateRun(ctx context.Context, r RunRequest) (Run, error) {
	return call[Run](ctx, c, at(http.MethodPost, "/v1/runs").with(r))
}

// Run returns a run.
func (c *Client) Run(ctx context.Context, id string) (Run, error) {
	return call[Run](ctx, c, at(http.MethodGet, "/v1/runs/%s", id))
}

// Runs lists the runs that the key can see.
func (c *Client) Runs(ctx context.Context, page Page) (List[Run], error) {
	return call[List[Run]](ctx, c, at(http.MethodGet, "/v1/runs").where(page.query()))
}

// Ledger exports a run's ledger as JSON Lines, the last of which is its signed head.
func (c *Client) Ledger(ctx context.Context, run string) (io.ReadCloser, error) {
	return c.open(ctx, at(http.MethodGet, "/v1/runs/%s/ledger", run))
}
