package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/writ-sandbox/writ/internal/wire/durable"
)

func openSQLite(ctx context.Context, path string, schema int64) (pool, pool, error) {
	// SQLite would make it readable by everyone.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, nil, err
	}
	file.Close()
	source := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(10000)"
	writer, writerErr := sql.Open("sqlite", source+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_txlock=immediate")
	readers, readersErr := sql.Open("sqlite", source+"&_pragma=query_only(1)")
	if err := errors.Join(writerErr, readersErr); err != nil {
		return nil, nil, err
	}
	if err := migrate(ctx, limited(writer, 1), goose.DialectSQLite3, schema); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("open %s: %w", path, err), readers.Close(), writer.Close())
	}
	return &sqlitePool{DB: limited(readers, maxReaders)}, &sqlitePool{DB: writer}, nil
}

// Blank makes an empty SQLite database as a copy of one that it keeps in a directory, which is quicker than migrating.
func Blank(ctx context.Context, path, dir string) error {
	names, err := fs.Glob(migrations, "migrations/*")
	sum := sha256.New()
	for _, name := range names {
		text, readErr := migrations.ReadFile(name)
		sum.Write(text)
		err = cmp.Or(err, readErr)
	}
	if err != nil {
		return err
	}
	kept := filepath.Join(dir, fmt.Sprintf("blank-%.8x.db", sum.Sum(nil)))
	if data, err := os.ReadFile(kept); err == nil {
		return durable.Create(path, data)
	}
	s, err := Open(ctx, path)
	if err != nil {
		return err
	}
	closeErr := s.Close()
	data, err := os.ReadFile(path)
	if err = cmp.Or(closeErr, err); err != nil {
		return err
	}
	return durable.Replace(kept, data)
}

func sqliteIsDown(err error) bool {
	const primaryCode = 0xff
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY}, failure.Code()&primaryCode)
}

// sqlitePool prepares each query once, since parsing one costs more than running it.
type sqlitePool struct {
	*sql.DB
	prepared sync.Map
	// wanted were first met in a transaction, which holds the only connection that could prepare them for later ones.
	wanted sync.Map
}

func (p *sqlitePool) prepareWanted(ctx context.Context) {
	for query := range p.wanted.Range {
		p.wanted.Delete(query)
		if statement, err := p.PrepareContext(ctx, fmt.Sprint(query)); err == nil {
			p.prepared.Store(query, statement)
		}
	}
}

func (p *sqlitePool) statement(ctx context.Context, tx *sql.Tx, query string) (*sql.Stmt, error) {
	known, _ := p.prepared.Load(query)
	statement, isPrepared := known.(*sql.Stmt)
	switch {
	case isPrepared && tx != nil:
		return tx.StmtContext(ctx, statement), nil
	case isPrepared:
		return statement, nil
	case tx != nil:
		p.wanted.Store(query, nil)
		return tx.PrepareContext(ctx, query)
	}
	statement, err := p.PrepareContext(ctx, query)
	if err == nil {
		p.prepared.Store(query, statement)
	}
	return statement, err
}

// No statement runs for long, so none is interrupted, which would take a goroutine each.

func (p *sqlitePool) query(ctx context.Context, tx *sql.Tx, query string, args []any, scan func(*sql.Rows) error) error {
	statement, err := p.statement(ctx, tx, query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scan(rows)
}

func (p *sqlitePool) exec(ctx context.Context, tx *sql.Tx, query string, args []any) (sql.Result, error) {
	statement, err := p.statement(ctx, tx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(context.WithoutCancel(ctx), args...)
}

func (p *sqlitePool) transact(ctx context.Context, change func(*sql.Tx) error) error {
	p.prepareWanted(ctx)
	tx, err := p.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}
