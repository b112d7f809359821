package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

type tip ledger.Tip

func (t *tip) fields() []any { return []any{&t.Seq, &t.Hash} }

// Line is a ledger entry, exactly as it was hashed.
type Line struct {
	Seq  int64
	Text []byte
}

func (l *Line) fields() []any { return []any{&l.Seq, &l.Text} }

type parsed struct{ ledger.Entry }

func (p *parsed) fields() []any { return []any{document{&p.Entry}} }

// Tip returns the end of a run's ledger.
func (r Reader) Tip(ctx context.Context, run string) (ledger.Tip, error) {
	last, err := one[tip](ctx, r, "SELECT seq, hash FROM "+tableOf(run)+" WHERE run = $1 ORDER BY seq DESC LIMIT 1", run)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return ledger.Tip(last), err
}

// Lines returns the entries from first to last.
func (r Reader) Lines(ctx context.Context, run string, first, last int64) ([]Line, error) {
	return all[Line](ctx, r, "SELECT seq, line FROM "+tableOf(run)+" WHERE run = $1 AND seq BETWEEN $2 AND $3 ORDER BY seq", run, first, last)
}

// Denials returns a command's first denials.
func (r Reader) Denials(ctx context.Context, run, command string, limit int) ([]ledger.Action, error) {
	entries, err := all[parsed](ctx, r, "SELECT line FROM ledger WHERE run = $1 AND denied_command = $2 ORDER BY seq LIMIT $3", run, command, limit)
	actions := make([]ledger.Action, len(entries))
	for i, entry := range entries {
		actions[i] = entry.Action
	}
	return actions, err
}

// Append adds entries to a run's chain. One without a time gets the present.
func (tx Tx) Append(ctx context.Context, run string, entries ...ledger.Entry) error {
	chain, err := tx.Tip(ctx, run)
	if err != nil {
		return err
	}
	var rows [][]any
	for _, entry := range entries {
		if entry.Time.IsZero() {
			entry.Time = Now()
		}
		line, err := chain.Append(entry)
		if err != nil {
			return err
		}
		var deniedCommand *string
		if entry.Kind == ledger.Denial && entry.Command != "" {
			deniedCommand = &entry.Command
		}
		rows = append(rows, []any{run, chain.Seq, chain.Hash, deniedCommand, string(line)})
		*tx.recorded = append(*tx.recorded, Recorded{run, entry})
	}
	return tx.insertAll(ctx, tableOf(run), rows)
}

// Record is Append in a transaction of its own.
func (s *Store) Record(ctx context.Context, run string, entry ledger.Entry) error {
	return s.Write(ctx, func(tx Tx) error { return tx.Append(ctx, run, entry) })
}

func tableOf(chain string) string {
	if ledger.IsAdmin(chain) {
		return "admin_ledger"
	}
	return "ledger"
}

// AppendAct adds an entry to a tenant's administrative chain, which it begins if need be.
func (tx Tx) AppendAct(ctx context.Context, tenant string, act ledger.Entry) error {
	chain := ledger.AdminOf(tenant)
	tip, err := tx.Tip(ctx, chain)
	if err == nil && tip.Seq == 0 {
		err = tx.Append(ctx, chain, ledger.Entry{Kind: ledger.AdminStarted, Version: ledger.Version, Run: chain, Tenant: tenant})
	}
	return cmp.Or(err, tx.Append(ctx, chain, act))
}
