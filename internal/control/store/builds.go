package store

import (
	"cmp"
	"context"
	"time"
)

// BuildState is how far a build has come.
type BuildState string

// The states.
const (
	BuildWaiting BuildState = "waiting" // for its recipe
	BuildRunning BuildState = "building"
	BuildReady   BuildState = "ready"
	BuildFailed  BuildState = "failed"
)

// Ended reports whether the build has written its last line.
func (s BuildState) Ended() bool { return s == BuildReady || s == BuildFailed }

// Build is the making of a template.
type Build struct {
	ID, Tenant string     `json:"-"`
	State      BuildState `json:"-"`
	// AliveAt is when its replica last said that it was at work.
	AliveAt time.Time `json:"-"`

	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
	Limits Limits   `json:"limits"`
	// Run has its ledger, unless it needed no sandbox.
	Run string `json:"run,omitempty"`
	// Step counts from 1. Zero is what it starts from, and one past the last is what follows them.
	Step    int    `json:"step"`
	Failure string `json:"failure,omitempty"`
}

func (b *Build) fields() []any {
	return []any{&b.ID, &b.Tenant, &b.State, instant{&b.AliveAt}, document{b}}
}

// Build returns one of a tenant's.
func (r Reader) Build(ctx context.Context, tenant, id string) (Build, error) {
	return one[Build](ctx, r, "SELECT * FROM builds WHERE tenant = $1 AND id = $2", tenant, id)
}

// SilentBuilds lists those that run, and have not been heard of since a time.
func (r Reader) SilentBuilds(ctx context.Context, since time.Time) ([]Build, error) {
	return all[Build](ctx, r, "SELECT * FROM builds WHERE state = 'building' AND alive_at < $1", instant{&since})
}

// AddBuild adds one.
func (tx Tx) AddBuild(ctx context.Context, b Build) error {
	b.AliveAt = Now()
	return tx.insert(ctx, "builds", b.fields(), "")
}

// UpdateBuild fails with ErrNotFound unless the stored one is in a state.
func (tx Tx) UpdateBuild(ctx context.Context, b Build, from BuildState) error {
	return tx.change(ctx, "UPDATE builds SET state = $3, alive_at = $4, document = $5 WHERE id = $1 AND state = $2", b.ID, from, b.State, instant{new(Now())}, document{b})
}

// KeepBuildAlive fails with ErrNotFound if the build has been given up.
func (tx Tx) KeepBuildAlive(ctx context.Context, id string) error {
	return tx.change(ctx, "UPDATE builds SET alive_at = $2 WHERE id = $1 AND state = 'building'", id, instant{new(Now())})
}

// OldBuilds reports whether any has not changed since a time.
func (r Reader) OldBuilds(ctx context.Context, since time.Time) (bool, error) {
	count, err := one[number](ctx, r, "SELECT COUNT(*) FROM builds WHERE alive_at < $1", instant{&since})
	return count.value > 0, err
}

// DeleteBuilds removes those, with their logs.
func (tx Tx) DeleteBuilds(ctx context.Context, since time.Time) error {
	return cmp.Or(
		tx.exec(ctx, "DELETE FROM build_lines WHERE build IN (SELECT id FROM builds WHERE alive_at < $1)", instant{&since}),
		tx.exec(ctx, "DELETE FROM builds WHERE alive_at < $1", instant{&since}),
	)
}

// BuildLine is a line of a build's log. Seq counts from zero.
type BuildLine struct {
	Build string
	Seq   int64
	Time  time.Time
	Text  string
}

func (l *BuildLine) fields() []any { return []any{&l.Build, &l.Seq, instant{&l.Time}, &l.Text} }

// BuildLines returns some, from one on.
func (r Reader) BuildLines(ctx context.Context, build string, from int64) ([]BuildLine, error) {
	return all[BuildLine](ctx, r, "SELECT * FROM build_lines WHERE build = $1 AND seq >= $2 ORDER BY seq LIMIT 500", build, from)
}

// AddBuildLine adds one.
func (tx Tx) AddBuildLine(ctx context.Context, line BuildLine) error {
	return tx.insert(ctx, "build_lines", line.fields(), "")
}
