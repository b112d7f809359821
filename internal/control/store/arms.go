package store

import "context"

// Arm is a robot arm whose gate has enlisted. That is the worker of the same name.
type Arm struct {
	Name, Tenant string
	// RootCertificate is what hosts verify the gate by, in PEM.
	RootCertificate string
	// Turn rises with each step that gets the arm. Step is the latest, until its gate has confirmed its end.
	Turn int64
	Step string
	// The ledgers have the gate's Journal up to JournalOffset.
	Journal       string
	JournalOffset int64
}

func (a *Arm) fields() []any {
	return []any{&a.Name, &a.Tenant, &a.RootCertificate, &a.Turn, &a.Step, &a.Journal, &a.JournalOffset}
}

// Arm returns one.
func (r Reader) Arm(ctx context.Context, name string) (Arm, error) {
	return one[Arm](ctx, r, "SELECT * FROM arms WHERE name = $1", name)
}

// HeldArms lists by name those of a step, or of every step if that is empty.
func (r Reader) HeldArms(ctx context.Context, step string) ([]Arm, error) {
	return all[Arm](ctx, r, "SELECT * FROM arms WHERE step != '' AND $1 IN ('', step) ORDER BY name", step)
}

// PutArm adds an arm, or stores one that was read in this transaction.
func (tx Tx) PutArm(ctx context.Context, a Arm) error {
	return tx.insert(ctx, "arms", a.fields(), `ON CONFLICT (name) DO UPDATE SET tenant = excluded.tenant, root_certificate = excluded.root_certificate,
		turn = excluded.turn, step = excluded.step, journal = excluded.journal, journal_offset = excluded.journal_offset`)
}
