package client

import (
	"context"
	"encoding/json"
	"fmt"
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

// Budget limits a run. What is nil is unlimited or, in a request, the policy's.
type Budget struct {
	Steps       *int64     `json:"steps,omitempty"`
	Requests    *int64     `json:"requests,omitempty"`
	BytesOut    *int64     `json:"bytes_out,omitempty"`
	Escalations *int64     `json:"escalations,omitempty"`
	Sums        []SumLimit `json:"sums,omitempty"`
	MaxTTL      string     `json:"max_ttl,omitempty" doc:"The longest step, such as 5m"`
}

// SumLimit is the most that one of the policy's sums may reach.
type SumLimit struct {
	Name string      `json:"name"`
	Max  json.Number `json:"max"`
}

// Amounts are quantities of each budgeted thing.
type Amounts struct {
	Steps       int64                  `json:"steps,omitempty" doc:"Renewals count too"`
	Requests    int64                  `json:"requests,omitempty"`
	BytesOut    int64                  `json:"bytes_out,omitempty"`
	Escalations int64                  `json:"escalations,omitempty"`
	Sums        map[string]json.Number `json:"sums,omitempty"`
}

// Run is one task: a policy, a budget and a ledger.
type Run struct {
	ID            string            `json:"id"`
	State         string            `json:"state" doc:"active or revoked"`
	Policy        string            `json:"policy"`
	PolicyVersion int64             `json:"policy_version"`
	PolicyHash    string            `json:"policy_hash"`
	Scope         []Capability      `json:"scope,omitzero"`
	Budget        Budget            `json:"budget" doc:"With approved raises"`
	Spent         Amounts           `json:"spent"`
	Labels        []string          `json:"labels"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	CreatedAt     time.Time         `json:"created_at"`
	Key           string            `json:"key,omitempty" doc:"Good for this run alone. Shown once, when the run starts"`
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

// FollowLedger streams the entries after the given one, and then each new one, until ctx ends. It has no head.
func (c *Client) FollowLedger(ctx context.Context, run string, after int64) (io.ReadCloser, error) {
	return c.open(ctx, at(http.MethodGet, "/v1/runs/%s/ledger/follow", run).where(query("after", fmt.Sprint(after))))
}

// RevokeRun ends a run for good. It returns when the run's sandboxes, with their processes, connections and files, are gone.
func (c *Client) RevokeRun(ctx context.Context, id string) (Run, error) {
	return call[Run](ctx, c, at(http.MethodPost, "/v1/runs/%s/revoke", id))
}
