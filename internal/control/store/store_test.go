package store_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/testbed/services"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), path)
	ok(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func put(t *testing.T, tx store.Tx, name string) error {
	return tx.PutSecret(t.Context(), store.Secret{Tenant: "tenant", Name: name, Sealed: []byte{1}})
}

func holds(t *testing.T, reader store.Reader, want string) {
	t.Helper()
	secrets, err := reader.Secrets(t.Context(), "tenant")
	ok(t, err)
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("the store holds %q, want %q", got, want)
	}
}

// onBoth gives a test the location of an empty database of each kind.
func onBoth(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "writ.db")) })
	t.Run("postgres", func(t *testing.T) { test(t, services.Database(t)) })
}

func TestADatabaseWithANewerSchemaIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db := open(t, location)
		ok(t, db.Close())
		raw, err := sql.Open(map[bool]string{false: "sqlite", true: "pgx"}[db.Shared()], location)
		ok(t, err)
		_, err = raw.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)")
		ok(t, errors.Join(err, raw.Close()))
		if _, err := store.Open(t.Context(), location); err == nil || !strings.Contains(err.Error(), "version 9999") || !strings.Contains(err.Error(), "upgrade Writ") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestAFailedTransactionLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, failure := open(t, location), errors.New("a later part failed")
		err := db.Write(t.Context(), func(tx store.Tx) error {
			ok(t, put(t, tx, "lost"))
			holds(t, tx.Reader, "lost")
			holds(t, db.Reader, "")
			return failure
		})
		if !errors.Is(err, failure) {
			t.Fatalf("got %v", err)
		}
		holds(t, db.Reader, "")
		ok(t, db.Write(t.Context(), func(tx store.Tx) error { return put(t, tx, "kept") }))
		ok(t, db.Close())
		holds(t, open(t, location).Reader, "kept")
	})
}

func TestC8ReplicasLoseNoneOfEachOthersWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		const each = 20
		ctx, replicas := t.Context(), []*store.Store{withRun(t, location), open(t, location)}
		var writing errgroup.Group
		for _, db := range slices.Repeat(replicas, each) {
			writing.Go(func() error {
				return db.Write(ctx, func(tx store.Tx) error {
					run, err := tx.Run(ctx, "run")
					run.Spent.Requests++
					return cmp.Or(err, tx.UpdateRun(ctx, run), tx.Append(ctx, run.ID, ledger.Entry{Kind: ledger.Use}))
				})
			})
		}
		ok(t, writing.Wait())
		equal(t, must(replicas[0].Run(ctx, "run")).Spent.Requests, 2*each)
		equal(t, must(replicas[1].Tip(ctx, "run")).Seq, 2*each)
	})
}

func TestReplicasMayStartTogether(t *testing.T) {
	location := services.Database(t)
	var starting errgroup.Group
	for range 4 {
		starting.Go(func() error {
			db, err := store.Open(t.Context(), location)
			if err != nil {
				return err
			}
			return db.Close()
		})
	}
	ok(t, starting.Wait())
}

func TestAWaitEndsAtACommit(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db := open(t, location)
		writer, looks := db, 0
		if db.Shared() {
			writer = open(t, location)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		ok(t, db.Await(ctx, func() (bool, error) {
			looks++
			return looks > 1, writer.Write(ctx, func(tx store.Tx) error { return put(t, tx, "kept") })
		}))
		equal(t, looks, 2)
	})
}

func TestTextSortsByItsBytesAndAnyMayBeLookedUp(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db := open(t, location)
		for _, name := range []string{"b", "a_b", "B", "a-c", "a"} {
			ok(t, db.Write(t.Context(), func(tx store.Tx) error { return put(t, tx, name) }))
		}
		holds(t, db.Reader, "B a a-c a_b b")
		for _, name := range []string{"A", "a\x00", "a\xff"} {
			_, err := db.Secret(t.Context(), "tenant", name)
			missing(t, err)
		}
	})
}

func TestTheDatabaseIsPrivateWhateverItsPath(t *testing.T) {
	dir := t.TempDir()
	const name = "a b?c#d%41.db"
	db := open(t, filepath.Join(dir, name))
	ok(t, db.Write(t.Context(), func(tx store.Tx) error { return put(t, tx, "kept") }))
	files, err := os.ReadDir(dir)
	ok(t, err)
	for _, file := range files {
		info, err := file.Info()
		ok(t, err)
		if !strings.HasPrefix(file.Name(), name) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %s", file.Name(), info.Mode())
		}
	}
}

func TestWritesTakeTheirTurnsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, ctx := open(t, filepath.Join(t.TempDir(), "writ.db")), t.Context()
		var (
			writing errgroup.Group
			order   []int
		)
		release := make(chan struct{})
		for i := range 20 {
			writing.Go(func() error {
				return db.Write(ctx, func(store.Tx) error { <-release; order = append(order, i); return nil })
			})
			synctest.Wait()
		}
		close(release)
		if ok(t, writing.Wait()); !slices.IsSorted(order) {
			t.Errorf("they went in the order %v", order)
		}
	})
}

func TestABatchOfAnySizeJoinsTheChainInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx, count := open(t, location), t.Context(), int64(0)
		ok(t, db.Write(ctx, func(tx store.Tx) error { return tx.AddRun(ctx, store.Run{ID: "run"}, store.RunTerms{RunID: "run"}) }))
		for _, size := range []int{0, 1, 7, 32, 101} {
			batch := make([]ledger.Entry, size)
			for i := range batch {
				count++
				batch[i] = ledger.Entry{Kind: ledger.Throttled, Count: count}
			}
			ok(t, db.Write(ctx, func(tx store.Tx) error { return tx.Append(ctx, "run", batch...) }))
		}
		lines, err := db.Lines(ctx, "run", 1, 1000)
		if ok(t, err); int64(len(lines)) != count {
			t.Fatalf("it has %d of %d", len(lines), count)
		}
		for _, line := range lines {
			if !strings.HasSuffix(string(line.Text), fmt.Sprintf(`"count":%d}`, line.Seq)) {
				t.Errorf("entry %d is %s", line.Seq, line.Text)
			}
		}
	})
}
