package store

import "context"

// Volume is a directory that outlasts the sandboxes that mount it.
type Volume struct{ ID, Tenant, Name, CreatedBy string }

func (v *Volume) fields() []any { return []any{&v.ID, &v.Tenant, &v.Name, &v.CreatedBy} }

// Volume returns one.
func (r Reader) Volume(ctx context.Context, id string) (Volume, error) {
	return one[Volume](ctx, r, "SELECT * FROM volumes WHERE id = $1", id)
}

// Volumes lists a tenant's.
func (r Reader) Volumes(ctx context.Context, tenant string) ([]Volume, error) {
	return all[Volume](ctx, r, "SELECT * FROM volumes WHERE tenant = $1 ORDER BY name", tenant)
}

// AddVolume adds one.
func (tx Tx) AddVolume(ctx context.Context, v Volume) error {
	return tx.insert(ctx, "volumes", v.fields(), "")
}

// DeleteVolume removes one.
func (tx Tx) DeleteVolume(ctx context.Context, id string) error {
	return tx.change(ctx, "DELETE FROM volumes WHERE id = $1", id)
}
