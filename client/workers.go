package client

import (
	"context"
	"net/http"
	"time"
)

// Worker runs sandboxes.
type Worker struct {
	Name       string   `json:"name"`
	State      string   `json:"state" doc:"ready, draining, restarting, silent or lost"`
	Substrate  string   `json:"substrate"`
	Unenforced []string `json:"unenforced_limits,omitempty"`
	Address    string   `json:"address"`
	Machine    string   `json:"machine" doc:"The same for workers that share a machine"`
	Sandboxes  int64    `json:"sandboxes"`
	Slots      int64    `json:"slots"`
	PromisedMB int64    `json:"promised_mb" doc:"The sum of its sandboxes' memory limits"`
	MemoryMB   int64    `json:"memory_mb"`
	Pod        string   `json:"pod,omitempty" doc:"Its UID, if it is a pod"`
}

// JoinToken admits one worker.
type JoinToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Workers lists the workers.
func (c *Client) Workers(ctx context.Context) (List[Worker], error) {
	return call[List[Worker]](ctx, c, at(http.MethodGet, "/v1/workers"))
}

// CreateJoinToken makes a token for writ worker.
func (c *Client) CreateJoinToken(ctx context.Context) (JoinToken, error) {
	return call[JoinToken](ctx, c, at(http.MethodPost, "/v1/workers/tokens"))
}

// DrainWorker gives a worker nothing new, and returns when it has no sandbox. One that no other worker can take is paused.
func (c *Client) DrainWorker(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodPost, "/v1/workers/%s/drain", name))
}

// UndrainWorker gives a worker sandboxes again.
func (c *Client) UndrainWorker(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodPost, "/v1/workers/%s/undrain", name))
}

// RemoveWorker forgets a worker that is empty or silent. It needs a new token to come back.
func (c *Client) RemoveWorker(ctx context.Context, name string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/workers/%s", name))
}
