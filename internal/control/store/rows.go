package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

// row is a struct whose fields, in the order of its table's columns, serve both to scan and to insert.
type row[T any] interface {
	*T
	fields() []any
}

func all[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	var found []T
	err := r.db.query(ctx, r.tx, query, args, func(rows *sql.Rows) error {
		for rows.Next() {
			var item T
			if err := rows.Scan(P(&item).fields()...); err != nil {
				return err
			}
			found = append(found, item)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func one[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) (item T, err error) {
	found, err := all[T, P](ctx, r, query, args...)
	if len(found) == 0 {
		return item, cmp.Or(err, ErrNotFound)
	}
	return found[0], nil
}

// insert adds a row. The clause says what to do about a conflict.
func (tx Tx) insert(ctx context.Context, table string, fields []any, clause string) error {
	return tx.exec(ctx, "INSERT INTO "+table+" VALUES ("+places(len(fields))+") "+clause, fields...)
}

// insertAll adds rows with few statements, and of few shapes, since each is prepared and kept.
func (tx Tx) insertAll(ctx context.Context, table string, rows [][]any) error {
	const most = 32
	for len(rows) > 0 {
		var (
			tuples []string
			values []any
		)
		count := min(1<<(bits.Len(uint(len(rows)))-1), most)
		for _, row := range rows[:count] {
			tuples, values = append(tuples, "("+placesAfter(len(values), len(row))+")"), append(values, row...)
		}
		if err := tx.exec(ctx, "INSERT INTO "+table+" VALUES "+strings.Join(tuples, ", "), values...); err != nil {
			return err
		}
		rows = rows[count:]
	}
	return nil
}

func places(count int) string { return placesAfter(0, count) }

func placesAfter(last, count int) string {
	numbered := make([]string, count)
	for i := range numbered {
		numbered[i] = "$" + strconv.Itoa(last+i+1)
	}
	return strings.Join(numbered, ", ")
}

func (tx Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.db.exec(ctx, tx.tx, query, args)
	return err
}

// change is exec for a statement that must find a row.
func (tx Tx) change(ctx context.Context, query string, args ...any) error {
	result, err := tx.db.exec(ctx, tx.tx, query, args)
	if err != nil {
		return err
	}
	if count, err := result.RowsAffected(); count == 0 {
		return cmp.Or(err, ErrNotFound)
	}
	return nil
}

// Page selects rows, newest first.
type Page struct {
	// After is the ID of the last row of the page before.
	After string
	Limit int
}

func (p Page) before() string { return cmp.Or(p.After, "~") }

// Visible selects the runs, and their sandboxes, that a caller may see. An empty StartedBy or Run matches any.
type Visible struct{ Tenant, StartedBy, Run string }

// where selects by $1 to $3, from a table that names a row's run in a column. With a run, it hides the tenant from the planner.
func (v Visible) where(run string) string {
	if v.Run != "" {
		return "tenant || '' = $1 AND $2 IN ('', started_by) AND " + run + " = $3"
	}
	return "tenant = $1 AND $2 IN ('', started_by) AND $3 = ''"
}

// Includes reports whether a run is among them.
func (v Visible) Includes(tenant, startedBy, run string) bool {
	return tenant == v.Tenant && (v.StartedBy == "" || v.StartedBy == startedBy) && (v.Run == "" || v.Run == run)
}

// document stores a value as JSON.
type document struct{ value any }

func (d document) Value() (driver.Value, error) {
	encoded, err := json.Marshal(d.value)
	return string(encoded), err
}

func (d document) Scan(column any) error {
	text, _ := column.(string)
	return json.Unmarshal([]byte(text), d.value)
}

// length stores the length of a list for queries to compare, since the databases share no JSON functions.
type length struct{ list *[]string }

func (l length) Value() (driver.Value, error) { return int64(len(*l.list)), nil }

func (length) Scan(any) error { return nil }

// counter is a column that starts at zero, and that only queries use.
type counter struct{}

func (counter) Value() (driver.Value, error) { return int64(0), nil }

func (counter) Scan(any) error { return nil }

// instant stores a time as microseconds, and the zero time as zero.
type instant struct{ time *time.Time }

func (i instant) Value() (driver.Value, error) {
	if i.time.IsZero() {
		return int64(0), nil
	}
	return i.time.UnixMicro(), nil
}

func (i instant) Scan(column any) error {
	if microseconds, _ := column.(int64); microseconds != 0 {
		*i.time = time.UnixMicro(microseconds).UTC()
	}
	return nil
}

// Now is the time as it will be read back.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

type number struct{ value int64 }

func (n *number) fields() []any { return []any{&n.value} }
