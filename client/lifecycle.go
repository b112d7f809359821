package client

import (
	"context"
	"net/http"
	"time"
)

// Placement may name the worker of a new execution.
type Placement struct {
	Worker string `json:"worker,omitempty"`
}

// Resumption says how a paused sandbox starts again.
type Resumption struct {
	Worker    string `json:"worker,omitempty"`
	FromFiles bool   `json:"from_files,omitempty" doc:"Boot from the snapshot's files, without its memory, processes and steps"`
}

// Snapshot is a sandbox's memory and files at one moment.
type Snapshot struct {
	ID         string    `json:"id"`
	Run        string    `json:"run"`
	Sandbox    string    `json:"sandbox"`
	Generation int64     `json:"generation"`
	Template   string    `json:"template"`
	Limits     Limits    `json:"limits"`
	Labels     []string  `json:"labels" doc:"Any run that starts from it gets these"`
	Version    int       `json:"version"`
	Size       int64     `json:"size"`
	HasFiles   bool      `json:"has_files" doc:"Whether a sandbox can start from its files alone"`
	CreatedAt  time.Time `json:"created_at"`
}

// Pause saves a sandbox and ends its execution. Its steps keep their deadlines, and its lifetime waits.
func (c *Client) Pause(ctx context.Context, sandbox string) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/pause", sandbox))
}

// Resume gives a paused sandbox a new execution. For one that is running it does nothing.
func (c *Client) Resume(ctx context.Context, sandbox string, r Resumption) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/resume", sandbox).with(r))
}

// Move gives a running sandbox a new execution, with its processes, steps and streams.
func (c *Client) Move(ctx context.Context, sandbox string, to Placement) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/move", sandbox).with(to))
}

// Fork starts a copy of a sandbox in the same run, with its standing processes and files but none of its steps.
func (c *Client) Fork(ctx context.Context, sandbox string, on Placement) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/fork", sandbox).with(on))
}

// Reactivate raises a sandbox's attempt. That voids its grants, gives standing the present secrets, and keeps its streams.
func (c *Client) Reactivate(ctx context.Context, sandbox string) (Sandbox, error) {
	return call[Sandbox](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/reactivate", sandbox))
}

// CreateSnapshot saves a sandbox, which goes on. The snapshot is kept until it is deleted or its run is revoked.
func (c *Client) CreateSnapshot(ctx context.Context, sandbox string) (Snapshot, error) {
	return call[Snapshot](ctx, c, at(http.MethodPost, "/v1/sandboxes/%s/snapshots", sandbox))
}

// Snapshot returns one that is kept.
func (c *Client) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	return call[Snapshot](ctx, c, at(http.MethodGet, "/v1/snapshots/%s", id))
}

// Snapshots lists the kept ones that the key can see, of one run unless that is empty.
func (c *Client) Snapshots(ctx context.Context, run string, page Page) (List[Snapshot], error) {
	return call[List[Snapshot]](ctx, c, at(http.MethodGet, "/v1/snapshots").where(page.query("run", run)))
}

// DeleteSnapshot stops keeping a snapshot. It is removed once no sandbox would go back to it.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	return c.do(ctx, at(http.MethodDelete, "/v1/snapshots/%s", id))
}
