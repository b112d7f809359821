package store_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/control/store"
)

func TestEveryTableIsInABackupOrKnownToBeLeftOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	open(t, path)
	raw := must(sql.Open("sqlite", path))
	defer raw.Close()
	var tables string
	var schema int64
	ok(t, raw.QueryRow("SELECT group_concat(name, ' '), (SELECT MAX(version_id) FROM goose_db_version) FROM sqlite_schema WHERE type = 'table'").Scan(&tables, &schema))
	leftOut := slices.DeleteFunc(strings.Fields(sorted(tables)), func(name string) bool { return slices.Contains(store.Dumped, name) })
	equal(t, strings.Join(leftOut, " "), "beats blob_mark collection_hold goose_db_version join_tokens pods sessions sqlite_sequence unfinished_restore workers")
	equal(t, schema, must(strconv.ParseInt(filepath.Base(slices.Max(must(filepath.Glob("migrations/*.sql"))))[:5], 10, 64)))
}

func TestAWriteWaitsBehindOnlyAFewOfAnotherQueues(t *testing.T) {
	const flood = 200
	db, queue, release := open(t, filepath.Join(t.TempDir(), "db")), store.NewQueue(), make(chan struct{})
	var writing sync.WaitGroup
	for range flood {
		writing.Go(func() {
			ok(t, db.Write(queue.Join(context.Background()), func(store.Tx) error { <-release; return nil }))
		})
	}
	for deadline := time.Now().Add(time.Minute); queue.Waiting() != flood-4 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	equal(t, queue.Waiting(), flood-4)
	left, leave := context.WithCancel(context.Background())
	leave()
	equal(t, db.Write(queue.Join(left), func(store.Tx) error { return nil }), context.Canceled)
	close(release)
	writing.Wait()
	equal(t, queue.Waiting(), 0)
}
