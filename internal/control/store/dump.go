package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
)

// Dumped are the tables of a backup, each after those that it refers to.
var Dumped = []string{
	"private_keys", "key_set", "api_keys", "policies", "secrets", "quotas", "admin_ledger", "runs", "run_terms", "ledger", "sandboxes", "steps",
	"snapshots", "volumes", "blobs", "cached", "templates", "builds", "build_lines", "arms",
}

// Frozen calls read with the database as it is at one moment, while others go on writing.
func (s *Store) Frozen(ctx context.Context, read func(Reader) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has written nothing
	if s.shared {
		if _, err := tx.ExecContext(ctx, "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
			return err
		}
	}
	return read(Reader{s.db, tx})
}

// heading begins a table's rows, each of which is a JSON array.
type heading struct {
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
}

// Dump writes JSON Lines that Load takes into either kind of database. It is for Frozen's Reader.
func (r Reader) Dump(ctx context.Context, to io.Writer) (err error) {
	for i := 0; i < len(Dumped) && err == nil; i++ {
		err = r.dumpTable(ctx, Dumped[i], json.NewEncoder(to))
	}
	return err
}

func (r Reader) dumpTable(ctx context.Context, table string, to *json.Encoder) error {
	rows, err := r.tx.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	head, values := heading{Table: table}, make([]any, len(columns))
	for i, column := range columns {
		head.Columns, values[i] = append(head.Columns, column.Name()), holderFor(column)
	}
	for err = cmp.Or(err, to.Encode(head)); err == nil && rows.Next(); {
		err = cmp.Or(rows.Scan(values...), to.Encode(values))
	}
	return cmp.Or(err, rows.Err())
}

// holderFor returns a pointer to what holds a column's value, or its NULL, in both SQL and JSON.
func holderFor(column *sql.ColumnType) any {
	switch column.DatabaseTypeName() {
	case "BLOB", "BYTEA":
		return new(*[]byte)
	case "BOOLEAN", "BOOL":
		return new(*bool)
	case "BIGINT", "INT8":
		return new(*int64)
	}
	return new(*string)
}

// Load fills a new database from a dump, at the schema that it was taken of. The next Open migrates it.
func Load(ctx context.Context, location string, schema int64, takenAt time.Time, dump io.Reader) error {
	s, err := openAt(ctx, location, schema)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Write(ctx, func(tx Tx) error {
		if keys, err := tx.PrivateKeys(ctx); err != nil || len(keys) > 0 {
			return cmp.Or(err, errors.New("the database is in use; restore into an empty one"))
		}
		err := cmp.Or(tx.exec(ctx, "DELETE FROM key_set"), tx.insert(ctx, "unfinished_restore", []any{instant{&takenAt}}, ""))
		var table loading
		for lines := json.NewDecoder(dump); err == nil && lines.More(); {
			var line json.RawMessage
			if err = lines.Decode(&line); err == nil && line[0] == '{' {
				table, err = tx.beginTable(ctx, line)
			} else if err == nil {
				err = table.add(ctx, tx, line)
			}
		}
		return err
	})
}

// loading is a table whose rows are coming.
type loading struct {
	insert  *sql.Stmt
	holders []any
}

var identifiers = regexp.MustCompile(`^[a-z_]+(,[a-z_]+)*$`)

func (tx Tx) beginTable(ctx context.Context, line []byte) (table loading, err error) {
	var head heading
	err = json.Unmarshal(line, &head)
	names := strings.Join(head.Columns, ",")
	if err != nil || !identifiers.MatchString(head.Table+","+names) {
		return table, fmt.Errorf("the dump has the heading %.100q", line)
	}
	err = tx.db.query(ctx, tx.tx, "SELECT "+names+" FROM "+head.Table+" LIMIT 0", nil, func(rows *sql.Rows) error {
		columns, err := rows.ColumnTypes()
		for _, column := range columns {
			table.holders = append(table.holders, holderFor(column))
		}
		return err
	})
	if err == nil {
		table.insert, err = tx.tx.PrepareContext(ctx, "INSERT INTO "+head.Table+" ("+names+") VALUES ("+places(len(head.Columns))+")")
	}
	return table, err
}

func (l loading) add(ctx context.Context, tx Tx, line []byte) error {
	var cells []json.RawMessage
	if err := json.Unmarshal(line, &cells); err != nil || len(cells) != len(l.holders) || l.insert == nil {
		return errors.New("the dump has a row that does not fit its table")
	}
	for i, cell := range cells {
		if err := json.Unmarshal(cell, l.holders[i]); err != nil {
			return err
		}
	}
	values := l.holders
	if _, shared := tx.db.(postgresPool); shared {
		values = storable(values)
	}
	_, err := l.insert.ExecContext(ctx, values...)
	return err
}
