package store

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
)

// statements prepares each query once, since parsing one costs more than running it.
type statements struct {
	*sql.DB
	prepared sync.Map
	// wanted were first met in a transaction, which holds the only connection that could prepare them for later ones.
	wanted sync.Map
}

func (s *statements) prepareWanted(ctx context.Context) {
	for query := range s.wanted.Range {
		s.wanted.Delete(query)
		if statement, err := s.PrepareContext(ctx, fmt.Sprint(query)); err == nil {
			s.prepared.Store(query, statement)
		}
	}
}

func (r Reader) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	known, _ := r.db.prepared.Load(query)
	statement, isPrepared := known.(*sql.Stmt)
	switch {
	case isPrepared && r.tx != nil:
		return r.tx.StmtContext(ctx, statement), nil
	case isPrepared:
		return statement, nil
	case r.tx != nil:
		r.db.wanted.Store(query, nil)
		return r.tx.PrepareContext(ctx, query)
	}
	statement, err := r.db.PrepareContext(ctx, query)
	if err == nil {
		r.db.prepared.Store(query, statement)
	}
	return statement, err
}

// No statement runs for long, so none is interrupted, which would take a goroutine each.

func (r Reader) query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := r.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(context.WithoutCancel(ctx), args...)
}

func (tx Tx) run(ctx context.Context, query string, args ...any) (sql.Result, error) {
	statement, err := tx.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(context.WithoutCancel(ctx), args...)
}
