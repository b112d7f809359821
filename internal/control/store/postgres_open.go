package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	// writeLock is the advisory lock that a writer or a migration holds. It spells "writ".
	writeLock = "2003986804"
	// stall is how long a replica that has gone silent may keep writeLock.
	stall = "3s"
	// patience is how long a caller waits for any one answer. It outlasts a few stalls.
	patience          = 10 * time.Second
	migrationPatience = 5 * time.Minute
)

// clearUserInfo refuses URLs in which a part of the password could be taken for a host or database, which errors name.
var clearUserInfo = regexp.MustCompile(`^[a-z]+://([^@/?#]*@)?[^@]*$`)

func openPostgres(ctx context.Context, location string, schema int64) (pool, pool, error) {
	config, err := pgx.ParseConfig(location)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok && clearUserInfo.MatchString(location) {
		return nil, nil, fmt.Errorf("the database's URL names a file: %w", unreadable)
	}
	// The parser's own errors quote the URL.
	if err != nil || !clearUserInfo.MatchString(location) {
		return nil, nil, errors.New("the database's URL must be postgres://USER:PASSWORD@HOST:PORT/NAME?OPTION=VALUE, with each part percent-encoded")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, patience/2)
	if err := migratePostgres(ctx, config, schema); err != nil {
		return nil, nil, fmt.Errorf("open the database %s at %s: %w", config.Database, config.Host, marked(ctx, err))
	}
	// The server gives up too, or it would go on with statements whose callers have left.
	timeout := fmt.Sprint(patience.Milliseconds())
	readers := connect(config, maxReaders, map[string]string{"statement_timeout": timeout, "default_transaction_read_only": "on"})
	return postgresPool{readers}, postgresPool{connect(config, 1, map[string]string{"statement_timeout": timeout})}, nil
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig, schema int64) error {
	ctx, cancel := context.WithTimeout(ctx, migrationPatience)
	defer cancel()
	// A migration takes several transactions, so the lock is the session's, and goes with it.
	session := connect(config, 1, map[string]string{"idle_session_timeout": stall})
	defer session.Close()
	if _, err := session.ExecContext(ctx, "SELECT pg_advisory_lock("+writeLock+")"); err != nil {
		return err
	}
	return migrate(ctx, session, goose.DialectPostgres, schema)
}

func connect(config *pgx.ConnConfig, connections int, settings map[string]string) *sql.DB {
	config = config.Copy()
	maps.Copy(config.RuntimeParams, settings)
	maps.Copy(config.RuntimeParams, map[string]string{
		"application_name":                    cmp.Or(config.RuntimeParams["application_name"], "writ"),
		"idle_in_transaction_session_timeout": stall,
		// A session is not idle if its replica was lost in the middle of a statement or of its answer.
		"tcp_user_timeout": stall, "tcp_keepalives_idle": "2", "tcp_keepalives_interval": "1",
	})
	return limited(stdlib.OpenDB(*config), connections)
}
