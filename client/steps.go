package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// StepRequest is a capability request.
type StepRequest struct {
	Step         string       `json:"step" doc:"A name for the ledger"`
	Capabilities []Capability `json:"capabilities"`
	TTLSeconds   int          `json:"ttl_seconds,omitempty"`
	Adopt        int          `json:"adopt,omitempty" doc:"The PID of a standing process that gets the step's network capabilities"`
	Escalate     *Escalate    `json:"escalate,omitempty"`
}

// MarshalJSON writes no capabilities as an empty list.
func (r StepRequest) MarshalJSON() ([]byte, error) {
	type plain StepRequest
	if r.Capabilities == nil {
		r.Capabilities = []Capability{}
	}
	return json.Marshal(plain(r))
}

// Step is one bounded unit of work, with what it was granted.
type Step struct {
	ID           string       `json:"id"`
	Name         string       `json:"step"`
	Sandbox      string       `json:"sandbox"`
	Run          string       `json:"run"`
	State        string       `json:"state" doc:"pending, denied, open, closed, expired or revoked"`
	Capabilities []Capability `json:"capabilities"`
	CreatedAt    time.Time    `json:"created_at"`
	ExpiresAt    time.Time    `json:"expires_at" doc:"While it is pending, when it stops waiting"`
	// Escalation is set if the step went beyond its run's scope or budget.
	Escalation *Escalation `json:"escalation,omitempty"`
}

// Renewal asks for a new deadline, counted from now. It never brings a deadline forward.
type Renewal struct {
	TTLSeconds int `json:"ttl_seconds,omitempty" doc:"The step's own by default" minimum:"0"`
}

// OpenStep asks for a step. It is granted whole, refused or, if it escalates to a person, pending.
func (c *Client) OpenStep(ctx context.Context, sandbox string, r StepRequest) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/steps", sandbox).with(r))
}

// Step returns a step.
func (c *Client) Step(ctx context.Context, id string) (Step, error) {
	return call[Step](ctx, c, at(http.MethodGet, "/v1/steps/%s", id))
}

// Steps lists a sandbox's steps.
func (c *Client) Steps(ctx context.Context, sandbox string, page Page) (List[Step], error) {
	return call[List[Step]](ctx, c, at(http.MethodGet, "/v1/sandboxes/%s/steps", sandbox).where(page.query()))
}

// RenewStep decides an open step's request again, and gives it a new deadline.
func (c *Client) RenewStep(ctx context.Context, id string, r Renewal) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/steps/%s/renew", id).with(r))
}

// CloseStep returns when the step's processes and connections are gone and its uses are in the ledger.
func (c *Client) CloseStep(ctx context.Context, id string) (Step, error) {
	return call[Step](ctx, c, at(http.MethodPost, "/v1/steps/%s/close", id))
}

// StepChoice says whose authority a command has. Its zero value means standing.
type StepChoice struct {
	// ID is an open step's.
	ID string
	// Request is opened and closed around the command.
	Request *StepRequest
}

// MarshalJSON writes the request if there is one, or else the ID.
func (s StepChoice) MarshalJSON() ([]byte, error) {
	if s.Request != nil {
		return json.Marshal(s.Request)
	}
	return json.Marshal(s.ID)
}

// UnmarshalJSON reads either form.
func (s *StepChoice) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &s.ID) == nil {
		return nil
	}
	return json.Unmarshal(data, &s.Request)
}
