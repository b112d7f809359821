package store

import (
	"context"
	"strings"
)

var likeEscapes = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// containing is the $6 of a search: it matches a text anywhere, in either case of ASCII.
func containing(text string) string { return "%" + likeEscapes.Replace(text) + "%" }

func hasText(columns ...string) string {
	return "LOWER(" + strings.Join(columns, " || ' ' || ") + ") LIKE LOWER($6) ESCAPE '!'"
}

var runHasText = hasText("runs.id", "runs.policy", "runs.labels", "runs.metadata")

// SearchRuns lists the visible runs that have a text in their ID, policy, labels or metadata, under one policy unless that is empty.
func (r Reader) SearchRuns(ctx context.Context, v Visible, text, policy string, page Page) ([]Run, error) {
	return all[Run](ctx, r, "SELECT * FROM runs WHERE "+v.where("id")+" AND id < $4 AND $7 IN ('', policy) AND "+runHasText+" ORDER BY id DESC LIMIT $5",
		v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit, containing(text), policy)
}

// SearchSandboxes is Sandboxes for those that have a text in their ID, template or worker, or whose run has. An empty state matches any.
func (r Reader) SearchSandboxes(ctx context.Context, v Visible, text string, state SandboxState, page Page) ([]Sandbox, error) {
	return all[Sandbox](ctx, r, "SELECT * FROM sandboxes WHERE "+v.where("run")+" AND state != 'deleted' AND id < $4 AND $7 IN ('', state) AND ("+
		hasText("id", "template", "worker")+" OR EXISTS (SELECT 1 FROM runs WHERE runs.id = sandboxes.run AND "+runHasText+")) ORDER BY id DESC LIMIT $5",
		v.Tenant, v.StartedBy, v.Run, page.before(), page.Limit, containing(text), string(state))
}
