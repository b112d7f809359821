package store_test

import (
	"cmp"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/control/store"
)

func TestASearchIsLiteralAndStaysAmongWhatIsVisible(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		db, ctx := open(t, location), t.Context()
		for _, run := range []store.Run{
			{ID: "a", Tenant: "own", StartedBy: "first", Policy: "p", Metadata: map[string]string{"customer": "Needle_100%!"}},
			{ID: "b", Tenant: "own", StartedBy: "second", Policy: "q", Metadata: map[string]string{"customer": "Needles100x"}},
			{ID: "c", Tenant: "other", StartedBy: "third", Policy: "p", Metadata: map[string]string{"customer": "Needle"}},
		} {
			sandbox := store.Sandbox{
				Route: identity.Route{Sandbox: "in-" + run.ID, Worker: "worker-" + run.ID}, Run: run.ID, Tenant: run.Tenant, StartedBy: run.StartedBy, State: store.Paused,
			}
			write(t, db, func(tx store.Tx) error {
				return cmp.Or(tx.AddRun(ctx, run, store.RunTerms{RunID: run.ID}), tx.AddSandbox(ctx, sandbox))
			})
		}
		own, page := store.Visible{Tenant: "own"}, store.Page{Limit: 10}
		equal(t, ids(db.SearchRuns(ctx, own, "needle", "", page)), "b a")
		equal(t, ids(db.SearchRuns(ctx, own, "needle_100%!", "", page)), "a")
		equal(t, ids(db.SearchRuns(ctx, own, "", "q", page)), "b")
		equal(t, ids(db.SearchSandboxes(ctx, own, "NEEDLE", store.Paused, page)), "in-b in-a")
		equal(t, ids(db.SearchSandboxes(ctx, own, "worker-a", "", page)), "in-a")
		equal(t, ids(db.SearchSandboxes(ctx, own, "", store.Running, page)), "")
		equal(t, ids(db.SearchSandboxes(ctx, store.Visible{Tenant: "own", StartedBy: "second"}, "needle", "", page)), "in-b")
	})
}
