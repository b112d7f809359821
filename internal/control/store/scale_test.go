package store_test

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/control/store"
)

// atSchema3 makes a database as the Writ before pods left it.
func atSchema3(t *testing.T, location, rows string) {
	driver, respell := "sqlite", strings.NewReplacer()
	if !filepath.IsAbs(location) {
		driver, respell = "pgx", strings.NewReplacer("BLOB", "BYTEA", "TEXT", `TEXT COLLATE "C"`)
	}
	script := `CREATE TABLE goose_db_version (id INTEGER, version_id BIGINT, is_applied BOOLEAN, tstamp TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
		INSERT INTO goose_db_version (id, version_id, is_applied) VALUES (1, 0, TRUE), (2, 1, TRUE), (3, 2, TRUE), (4, 3, TRUE);`
	for _, name := range must(filepath.Glob("migrations/0000[123]_*.sql")) {
		script += respell.Replace(string(must(os.ReadFile(name))))
	}
	raw := must(sql.Open(driver, location))
	_, err := raw.Exec(script + rows)
	ok(t, errors.Join(err, raw.Close()))
}

func TestSchema3KeepsItsSandboxesAndGainsItsCounts(t *testing.T) {
	rows := `INSERT INTO runs VALUES ('run', 't', 'k', 'p', 1, 'h', '{}', '', '["private"]', 1, '{}', '{}', 1);
		INSERT INTO workers VALUES ('w', 'key', 'ready', FALSE, '{"slots": 9}', 1, 1, 7, 1, 1), ('empty', 'other', 'ready', FALSE, '{}', 1, 1, 41, 1, 1);`
	for _, state := range []string{"running", "saving", "paused", "deleted"} {
		rows += fmt.Sprintf(`INSERT INTO sandboxes VALUES ('%[1]s', 'run', 't', 'k', '%[1]s', '', 'base', 2, 'w', 'gvisor', 1, '{}', 0, '[]', 0,
			1, 1, 1, 0, 100, 1, 1, 0, '{}', '', '', 0, 0, 0, FALSE, '[]', '{}', 0, '');`, state)
	}
	onBoth(t, func(t *testing.T, location string) {
		atSchema3(t, location, rows)
		ctx, db := t.Context(), open(t, location)
		equal(t, must(db.Sandbox(ctx, "running")).Route.String(), "running/2.1@w/gvisor")
		full, empty := must(db.Worker(ctx, "w")), must(db.Worker(ctx, "empty"))
		equal(t, []int64{full.Sandboxes, full.PromisedMB, empty.Sandboxes, empty.PromisedMB}, []int64{2, 200, 0, 0})
		equal(t, must(db.LatestBeat(ctx)), 41)
		equal(t, ids(db.RunsBehindTheirLabels(ctx)), "run")
	})
}

func TestAllGarbageIsFoundAFewHundredAtATime(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), withRun(t, location)
		write(t, db, func(tx store.Tx) (err error) {
			for i := range 600 {
				err = cmp.Or(err, tx.PutSnapshot(ctx, store.Snapshot{ID: fmt.Sprintf("%03d", i), Run: "run", Kept: i%255 != 0}))
			}
			return err
		})
		first, _, err := db.GarbageSnapshots(ctx, "")
		equal(t, sorted(ids(first, err)), "000 255")
		equal(t, sorted(ids(garbage(t, db))), "000 255 510")
	})
}

func TestW10ARenewalKeepsOnRecordWhatTheWorkerMayStillHold(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), open(t, location)
		write(t, db, func(tx store.Tx) error {
			return tx.PutWorker(ctx, store.Worker{Name: "w", PublicKey: []byte{1}, State: store.WorkerReady, Session: 2, Lease: time.Minute})
		})
		renew := func(session, number int64, least, most time.Duration) (time.Duration, error) {
			err := db.Write(ctx, func(tx store.Tx) error {
				return tx.Renew(ctx, store.Renewal{Worker: "w", Session: session, Number: number, Least: least, Most: most}, must(tx.NextBeat(ctx)))
			})
			return must(db.Worker(ctx, "w")).Lease, err
		}
		equal(t, must(renew(2, 1, time.Second, time.Hour)), time.Minute)
		equal(t, must(renew(2, 2, time.Second, 9*time.Second)), 9*time.Second)
		equal(t, must(renew(2, 3, time.Hour, time.Hour)), time.Hour)
		_, late := renew(2, 3, 0, 0)
		_, ended := renew(1, 4, 0, 0)
		missing(t, late)
		missing(t, ended)
		equal(t, []int{len(must(db.QuietWorkers(ctx, 2))), len(must(db.QuietWorkers(ctx, 3)))}, []int{0, 1})
	})
}

func TestAPodIsUsedOnceByTheSandboxThatHoldsIt(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), open(t, location)
		pod := store.Pod{Name: "p", UID: "uid", Shape: "s", State: store.PodHeld, Sandbox: "sbx", Run: "run", DueAt: noon, Readiness: store.PodStarting}
		write(t, db, func(tx store.Tx) error { return tx.PutPod(ctx, pod) })
		equal(t, must(db.HeldPods(ctx, "run")), []store.Pod{pod})
		equal(t, []int{len(must(db.DuePods(ctx, time.Now()))), len(must(db.DuePods(ctx, noon)))}, []int{0, 1})
		write(t, db, func(tx store.Tx) error {
			missing(t, tx.UsePod(ctx, "p", "other"))
			ok(t, tx.UsePod(ctx, "p", "sbx"))
			missing(t, tx.UsePod(ctx, "p", "sbx"))
			return cmp.Or(tx.SpendPod(ctx, "p"), tx.PutWorker(ctx, store.Worker{Name: "p", PublicKey: []byte{1}, Pod: "uid", State: store.WorkerReady, Session: 1}))
		})
		equal(t, must(db.DuePods(ctx, time.Now()))[0].Readiness, store.PodReady)
		write(t, db, func(tx store.Tx) error { return tx.DeletePod(ctx, "p") })
		equal(t, len(must(db.Workers(ctx))), 0)
	})
}
