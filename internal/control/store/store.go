// Package store keeps the control plane's state in SQLite. A write is on disk when Write returns.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// ErrNotFound means that no row matched.
var ErrNotFound = sql.ErrNoRows

//go:embed migrations/*.sql
var migrations embed.FS

// Store reads at any time, and writes one transaction at a time.
type Store struct {
	Reader
	writer *statements
}

// Reader has the queries that need no transaction.
type Reader struct {
	db *statements
	// tx is nil outside a transaction.
	tx *sql.Tx
}

// Tx sees its own writes.
type Tx struct{ Reader }

// Open opens the database at an absolute path, and migrates it. It refuses one from a newer Writ.
func Open(ctx context.Context, path string) (*Store, error) {
	// SQLite would make it readable by everyone.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	file.Close()
	source := (&url.URL{Scheme: "file", Path: path}).String() + "?_pragma=busy_timeout(10000)"
	writer, writerErr := sql.Open("sqlite", source+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_txlock=immediate")
	readers, readersErr := sql.Open("sqlite", source+"&_pragma=query_only(1)")
	if err := errors.Join(writerErr, readersErr); err != nil {
		return nil, err
	}
	const maxReaders = 8
	writer.SetMaxOpenConns(1)
	readers.SetMaxOpenConns(maxReaders)
	readers.SetMaxIdleConns(maxReaders)
	s := &Store{Reader{db: &statements{DB: readers}}, &statements{DB: writer}}
	if err := migrate(ctx, writer); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil, current == known:
		return err
	case current > known:
		return fmt.Errorf("its schema is version %d, and this Writ knows only %d: upgrade Writ", current, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Write commits all that change does, or nothing.
func (s *Store) Write(ctx context.Context, change func(Tx) error) error {
	s.writer.prepareWanted(ctx)
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := change(Tx{Reader{s.writer, tx}}); err != nil {
		return err
	}
	return tx.Commit()
}

// Close waits for queries in progress.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.writer.Close()) }
