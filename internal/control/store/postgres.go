package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// errDown marks PostgreSQL's outages, since a bare network error could be anybody's.
var errDown = errors.New("the database is down")

// postgresPool leaves preparing to its driver. A caller that leaves interrupts no statement, which would cost the connection.
type postgresPool struct{ *sql.DB }

func (p postgresPool) query(ctx context.Context, tx *sql.Tx, query string, args []any, scan func(*sql.Rows) error) error {
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	run := p.QueryContext
	if tx != nil {
		run = tx.QueryContext
	}
	rows, err := run(limit, query, storable(args)...)
	if err != nil {
		return marked(limit, err)
	}
	defer rows.Close()
	return marked(limit, scan(rows))
}

func (p postgresPool) exec(ctx context.Context, tx *sql.Tx, query string, args []any) (sql.Result, error) {
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	result, err := tx.ExecContext(limit, query, storable(args)...)
	return result, marked(limit, err)
}

func (p postgresPool) transact(ctx context.Context, change func(*sql.Tx) error) error {
	// The caller may leave while it waits for its turn, but not during the commit, whose outcome would be unknown.
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	watchdog := time.AfterFunc(patience, func() { end(context.DeadlineExceeded) })
	defer watchdog.Stop()
	stopHeeding := context.AfterFunc(ctx, func() { end(nil) })
	tx, err := p.BeginTx(life, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err == nil {
		defer func() {
			watchdog.Reset(patience)
			tx.Rollback() //nolint:errcheck // it does nothing after a commit
		}()
		// Each later statement takes its view after this, and so sees all that the last holder wrote.
		_, err = tx.ExecContext(life, "SELECT pg_advisory_xact_lock("+writeLock+")")
	}
	if stopHeeding(); ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return marked(life, err)
	}
	if !watchdog.Stop() {
		return fmt.Errorf("%w: it took %s to begin", errDown, patience)
	}
	if err := change(tx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	watchdog.Reset(patience)
	return marked(life, tx.Commit())
}

// storable replaces the NULs and invalid UTF-8 that PostgreSQL refuses in text. No ID or name holds the
// replacement, so looking one up finds nothing. Documents and ledger lines are JSON, which has escaped them.
func storable(args []any) []any {
	values := slices.Clone(args)
	for i, arg := range args {
		// The driver reports what cannot be converted.
		if value, err := driver.DefaultParameterConverter.ConvertValue(arg); err == nil {
			values[i] = value
		}
		if text, ok := values[i].(string); ok {
			values[i] = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
		}
	}
	return values
}

// marked adds errDown to an outage, which includes running out of the call's time limit.
func marked(limit context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(limit), context.DeadlineExceeded):
		return fmt.Errorf("%w: it did not answer in time", errDown)
	case isOutage(err):
		return fmt.Errorf("%w: %w", errDown, err)
	}
	return err
}

// outageCodes begin the SQLSTATEs of: a lost connection, a full disk or other want, a shutdown or timeout,
// an I/O error, a standby, a transaction that stalled, and a lock's timeout.
var outageCodes = []string{"08", "53", "57", "58", "25006", "25P03", "55P03"}

func isOutage(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc(outageCodes, func(code string) bool { return strings.HasPrefix(refusal.Code, code) })
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || slices.ContainsFunc([]error{driver.ErrBadConn, pgconn.ErrConnClosed, io.EOF, io.ErrUnexpectedEOF},
		func(lost error) bool { return errors.Is(err, lost) })
}
