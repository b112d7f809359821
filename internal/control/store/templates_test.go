package store_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func TestABlobIsCollectedOnlyWhenNothingNeedsIt(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx, later := open(t, location), t.Context(), time.Now().Add(time.Hour)
		root := func(name string) store.Root { return store.Root{Image: store.Blob{ID: name, Digest: name, Size: 1}} }
		sandbox := func(name string, state store.SandboxState) store.Sandbox {
			return store.Sandbox{Route: identity.Route{Sandbox: name}, Run: "run", State: state, Settings: store.Settings{Root: root(name)}}
		}
		ok(t, db.Write(ctx, func(tx store.Tx) error {
			err := tx.AddRun(ctx, store.Run{ID: "run"}, store.RunTerms{RunID: "run"})
			for _, name := range []string{"named", "paused", "saved", "ended"} {
				err = cmp.Or(err, tx.PutBlob(ctx, root(name).Image))
			}
			return cmp.Or(err,
				tx.PutTemplate(ctx, store.Template{Tenant: "t", Name: "n", Tag: "g", Content: store.Content{Root: root("named"), Snapshot: "warm"}}),
				tx.AddSandbox(ctx, sandbox("paused", store.Paused)), tx.AddSandbox(ctx, sandbox("ended", store.Deleted)),
				tx.PutSnapshot(ctx, store.Snapshot{ID: "warm", Run: "run", Settings: store.Settings{Root: root("saved")}}),
				tx.PutCached(ctx, store.Cached{Tenant: "t", Name: "step", Root: root("ended")}),
			)
		}))
		equal(t, len(must(db.UnusedBlobs(ctx, time.Now().Add(-time.Hour)))), 0)
		equal(t, must(db.UnusedBlobs(ctx, later)), []store.Blob{root("ended").Image})
		equal(t, len(must(garbage(t, db))), 0)
		missing(t, db.Write(ctx, func(tx store.Tx) error { return tx.CondemnBlob(ctx, "named", later) }))

		ok(t, db.Write(ctx, func(tx store.Tx) error {
			err := tx.CondemnBlob(ctx, "ended", later)
			_, useErr := tx.UseBlob(ctx, "ended")
			missing(t, useErr)
			return cmp.Or(err, tx.DeleteBlob(ctx, "ended"), tx.DeleteTemplate(ctx, "t", "n", ""))
		}))
		equal(t, must(db.UnusedBlobs(ctx, later)), []store.Blob{root("named").Image})
		equal(t, len(must(garbage(t, db))), 1)
	})
}

func TestABuildThatWasGivenUpCannotSucceed(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx, later := open(t, location), t.Context(), time.Now().Add(time.Hour)
		build := store.Build{ID: "b", Tenant: "t", State: store.BuildRunning, Name: "n"}
		ok(t, db.Write(ctx, func(tx store.Tx) error {
			return cmp.Or(tx.AddBuild(ctx, build), tx.KeepBuildAlive(ctx, "b"), tx.AddBuildLine(ctx, store.BuildLine{Build: "b", Text: "line"}))
		}))
		equal(t, must(db.SilentBuilds(ctx, later))[0].Name, "n")
		end := func(state store.BuildState) error {
			build.State = state
			return db.Write(ctx, func(tx store.Tx) error { return tx.UpdateBuild(ctx, build, store.BuildRunning) })
		}
		ok(t, end(store.BuildFailed))
		missing(t, end(store.BuildReady))
		equal(t, must(db.BuildLines(ctx, "b", 0))[0].Text, "line")
		ok(t, db.Write(ctx, func(tx store.Tx) error { return tx.DeleteBuilds(ctx, later) }))
		equal(t, must(db.OldBuilds(ctx, later)), false)
	})
}
