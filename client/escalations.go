package client

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// Escalate lets a request go beyond its run's scope or budget, if a rule or a person agrees.
type Escalate struct {
	Reason string  `json:"reason"`
	Budget Amounts `json:"budget,omitzero" doc:"How much more the run asks for"`
}

// Escalation is what a step asked for beyond its run's scope or budget, and what became of that.
type Escalation struct {
	// Reason is the asker's own text.
	Reason     string       `json:"reason"`
	Rule       string       `json:"rule,omitempty"`
	Beyond     []Capability `json:"beyond"`
	Raise      Amounts      `json:"raise,omitzero"`
	TTLSeconds float64      `json:"ttl_seconds" doc:"How long the step lasts once it is approved"`
	Approvers  []string     `json:"approvers,omitempty" doc:"The names of the keys that may decide, if not all may"`
	// Held is set if the gateway filed it for a request that is waiting. Approval lends Beyond to that command.
	Held        bool   `json:"held,omitempty"`
	RequestedBy string `json:"requested_by"`
	DecidedBy   string `json:"decided_by,omitempty" doc:"A key's name, or policy"`
	Note        string `json:"note,omitempty" doc:"Why it was denied"`
}

// Approval may shorten the step.
type Approval struct {
	TTLSeconds int `json:"ttl_seconds,omitempty"`
}

// Rejection may say why.
type Rejection struct {
	Reason string `json:"reason,omitempty"`
}

// PendingError is the error of a command whose step waits for approval. Nothing was run.
type PendingError struct{ Step Step }

func (e *PendingError) Error() string { return fmt.Sprintf("step %s waits for approval", e.Step.ID) }

// MaxWait is the longest that one call waits for a change.
const MaxWait = 5 * time.Minute

func waitQuery(wait time.Duration) []string { return []string{"wait", min(wait, MaxWait).String()} }

// AwaitStep returns a step as soon as it is not pending, or as it is after the wait.
func (c *Client) AwaitStep(ctx context.Context, id string, wait time.Duration) (Step, error) {
	return call[Step](ctx, c, at(http.MethodGet, "/v1/steps/%s", id).where(query(waitQuery(wait)...)))
}

// Escalations lists the pending steps that the key can see, oldest first. If there is none, it waits that long for one.
func (c *Client) Escalations(ctx context.Context, wait time.Duration) (List[Step], error) {
	return call[List[Step]](ctx, c, at(http.MethodGet, "/v1/escalations").where(query(waitQuery(wait)...)))
}

// Approve opens a pending step, whose TTL starts now. Nobody can approve a request of their own.
func (c *Client) Approve(ctx context.Context, step string, a Approval) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/steps/%s/approve", step).with(a))
}

// Deny refuses a pending step.
func (c *Client) Deny(ctx context.Context, step string, r Rejection) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/steps/%s/deny", step).with(r))
}

// RevokeStep returns when the step's connections and processes are gone.
func (c *Client) RevokeStep(ctx context.Context, id string) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/steps/%s/revoke", id))
}

// RevokeKey removes a key, and revokes the runs that it started and the steps that it opened.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.do(ctx, at(http.MethodPost, "/v1/keys/%s/revoke", id))
}
