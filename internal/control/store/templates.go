package store

import (
	"context"
	"time"
)

// Root is what a sandbox keeps of its template, through forks and snapshots, whatever becomes of that.
type Root struct {
	// Image has no digest if the files are the machine's.
	Image   Blob              `json:"image,omitzero"`
	User    string            `json:"user,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Limits  Limits            `json:"limits,omitzero"`
	// Substrate is empty if any will do.
	Substrate string `json:"substrate,omitempty"`
	// Labels are those of the runs that built it.
	Labels []string `json:"labels,omitempty"`
}

// HasImage reports whether the files are the same on every machine.
func (r Root) HasImage() bool { return r.Image.Digest != "" }

// Content is what a build makes.
type Content struct {
	Root Root `json:"root"`
	// Snapshot has the memory of Start, and the files of a template that has no image.
	Snapshot string `json:"snapshot,omitempty"`
	Shell    string `json:"shell,omitempty"`
	Start    string `json:"start,omitempty"`
	Ready    string `json:"ready,omitempty"`
}

// Template is content under a name and a tag.
type Template struct {
	Tenant, Name, Tag, Build string
	CreatedAt                time.Time
	Content
}

func (t *Template) fields() []any {
	return []any{&t.Tenant, &t.Name, &t.Tag, &t.Build, instant{&t.CreatedAt}, document{&t.Content}, &t.Root.Image.ID, &t.Snapshot}
}

// Template returns one.
func (r Reader) Template(ctx context.Context, tenant, name, tag string) (Template, error) {
	return one[Template](ctx, r, "SELECT * FROM templates WHERE tenant = $1 AND name = $2 AND tag = $3", tenant, name, tag)
}

// Templates lists a tenant's, of one name unless that is empty.
func (r Reader) Templates(ctx context.Context, tenant, name string) ([]Template, error) {
	return all[Template](ctx, r, "SELECT * FROM templates WHERE tenant = $1 AND $2 IN ('', name) ORDER BY name, tag", tenant, name)
}

// PutTemplate adds or replaces one.
func (tx Tx) PutTemplate(ctx context.Context, t Template) error {
	return tx.insert(ctx, "templates", t.fields(), `ON CONFLICT (tenant, name, tag) DO UPDATE SET build = excluded.build,
		created_at = excluded.created_at, document = excluded.document, image = excluded.image, snapshot = excluded.snapshot`)
}

// DeleteTemplate removes one tag, or all if that is empty.
func (tx Tx) DeleteTemplate(ctx context.Context, tenant, name, tag string) error {
	return tx.change(ctx, "DELETE FROM templates WHERE tenant = $1 AND name = $2 AND $3 IN ('', tag)", tenant, name, tag)
}
