// Package store keeps the control plane's state in SQLite or PostgreSQL. A write is on disk when Write returns.
//
// Queries and migrations are written once, in the SQL that both databases understand.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

// ErrNotFound means that no row matched.
var ErrNotFound = sql.ErrNoRows

// IsDown reports whether an error means that the database is full, locked, out of reach or cannot be written.
func IsDown(err error) bool { return errors.Is(err, errDown) || sqliteIsDown(err) }

// pool is the connections for reading, or the one for writing, and hides how the databases differ.
type pool interface {
	// query takes a nil tx outside a transaction.
	query(ctx context.Context, tx *sql.Tx, query string, args []any, scan func(*sql.Rows) error) error
	exec(ctx context.Context, tx *sql.Tx, query string, args []any) (sql.Result, error)
	// transact commits what change does, while no other transaction runs anywhere.
	transact(ctx context.Context, change func(*sql.Tx) error) error
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
	Close() error
}

// Recorded is an entry of some run's ledger, or of an administrative one.
type Recorded struct {
	Chain string
	ledger.Entry
}

// Store reads at any time, and writes one transaction at a time.
type Store struct {
	Reader
	// Committed, unless it is nil, is told of each write that has succeeded. It is set before the store is shared.
	Committed func(ctx context.Context, began time.Time, entries []Recorded)

	writer pool
	// turn is taken by one write at a time, in the order in which they came. The pool would choose at random, and starve some.
	turn   chan struct{}
	shared bool
	// committed is closed and replaced at each commit.
	committed atomic.Pointer[chan struct{}]
}

// Reader has the queries that need no transaction.
type Reader struct {
	db pool
	// tx is nil outside a transaction.
	tx *sql.Tx
}

// Tx sees its own writes.
type Tx struct {
	Reader
	recorded *[]Recorded
}

const maxReaders = 8

func limited(db *sql.DB, connections int) *sql.DB {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

// Open opens and migrates SQLite at an absolute path, or PostgreSQL at a URL. It refuses a database from a newer Writ.
func Open(ctx context.Context, location string) (*Store, error) { return openAt(ctx, location, Schema) }

func openAt(ctx context.Context, location string, schema int64) (*Store, error) {
	s := &Store{turn: make(chan struct{}, 1), shared: strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")}
	s.committed.Store(new(make(chan struct{})))
	var err error
	switch {
	case s.shared:
		s.db, s.writer, err = openPostgres(ctx, location, schema)
	case filepath.IsAbs(location):
		s.db, s.writer, err = openSQLite(ctx, location, schema)
	default:
		// The location is not quoted, since it may hold a password.
		err = errors.New("a database is an absolute path or a postgres:// URL")
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Shared reports whether other replicas may be using the database.
func (s *Store) Shared() bool { return s.shared }

// Write commits all that change does, or nothing. No other replica writes meanwhile, so change must wait for nothing
// but the database: PostgreSQL ends a transaction that stalls. After an error that IsDown, it may yet have committed.
func (s *Store) Write(ctx context.Context, change func(Tx) error) error {
	began := time.Now()
	leave, err := awaitPlace(ctx)
	if err != nil {
		return err
	}
	defer leave()
	var recorded []Recorded
	if err := s.transact(ctx, func(tx *sql.Tx) error { return change(Tx{Reader{s.writer, tx}, &recorded}) }); err != nil {
		return err
	}
	close(*s.committed.Swap(new(make(chan struct{}))))
	if s.Committed != nil {
		s.Committed(ctx, began, recorded)
	}
	return nil
}

func (s *Store) transact(ctx context.Context, change func(*sql.Tx) error) error {
	var stalled <-chan time.Time
	if s.shared {
		stalled = time.After(patience)
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return s.writer.transact(ctx, change)
	case <-stalled:
		return fmt.Errorf("%w: earlier writes took more than %s", errDown, patience)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Await looks at once and after later commits, until look is satisfied or fails, or ctx ends, which is no error.
func (s *Store) Await(ctx context.Context, look func() (satisfied bool, err error)) error {
	// A busy server commits too often to look every time, and a pause matters less the longer the wait has been.
	const leastPause, mostPause, mostPoll, share = time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond, 16
	for began := time.Now(); ; {
		committed := *s.committed.Load()
		if satisfied, err := look(); satisfied || err != nil {
			return err
		}
		pause := max(leastPause, time.Since(began)/share)
		var poll <-chan time.Time
		if s.shared {
			poll = time.After(min(pause, mostPoll))
		}
		time.Sleep(min(pause, mostPause))
		select {
		case <-committed:
		case <-poll:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// Close waits for queries in progress.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.writer.Close()) }
