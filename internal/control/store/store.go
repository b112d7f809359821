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
	"slices"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrNotFound means that no row matched.
var ErrNotFound = sql.ErrNoRows

// IsDown reports whether an error means that the database is full, locked or cannot be written.
func IsDown(err error) bool {
	const primaryCode = 0xff
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY}, failure.Code()&primaryCode)
}

//go:embed migrations/*.sql
var migrations embed.FS

// Store reads at any time, and writes one transaction at a time.
type Store struct {
	Reader
	writer *statements
	// committed is closed and replaced at each commit.
	committed atomic.Pointer[chan struct{}]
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
	s := &Store{Reader: Reader{db: &statements{DB: readers}}, writer: &statements{DB: writer}}
	s.committed.Store(new(make(chan struct{})))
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
	if err := tx.Commit(); err != nil {
		return err
	}
	close(*s.committed.Swap(new(make(chan struct{}))))
	return nil
}

// Await looks at once and after later commits, until look is satisfied or fails, or ctx ends, which is no error.
func (s *Store) Await(ctx context.Context, look func() (satisfied bool, err error)) error {
	// A busy server commits too often to look every time.
	const pause = 20 * time.Millisecond
	for {
		committed := *s.committed.Load()
		if satisfied, err := look(); satisfied || err != nil {
			return err
		}
		time.Sleep(pause)
		select {
		case <-committed:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// Close waits for queries in progress.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.writer.Close()) }
