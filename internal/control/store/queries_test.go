package store_test

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/identity"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
)

var (
	noon    = time.Date(2100, 1, 1, 12, 0, 0, 1000, time.UTC)
	visible = store.Visible{Tenant: "tenant"}
	all     = store.Page{Limit: 100}
	reach   = []capability.Capability{{Type: capability.HTTP, Host: "example.test"}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func missing(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, store.ErrNotFound) {
		t.Errorf("got %v, want no row", err)
	}
}

// ids lists rows in their order.
func ids[Row any](rows []Row, err error) string {
	var found []string
	for _, row := range must(rows, err) {
		if sandbox, is := any(row).(store.Sandbox); is {
			found = append(found, sandbox.ID())
		} else {
			found = append(found, reflect.ValueOf(row).FieldByName("ID").String())
		}
	}
	return strings.Join(found, " ")
}

func sorted(ids string) string { return strings.Join(slices.Sorted(strings.FieldsSeq(ids)), " ") }

func write(t *testing.T, db *store.Store, change func(store.Tx) error) {
	t.Helper()
	ok(t, db.Write(t.Context(), change))
}

func withRun(t *testing.T, location string) *store.Store {
	db := open(t, location)
	write(t, db, func(tx store.Tx) error {
		return tx.AddRun(t.Context(), store.Run{ID: "run", Tenant: "tenant", StartedBy: "key"}, store.RunTerms{RunID: "run"})
	})
	return db
}

func sandboxIn(id string, state store.SandboxState) store.Sandbox {
	return store.Sandbox{
		Route: identity.Route{Sandbox: id, Worker: "w"}, Run: "run", Tenant: "tenant", StartedBy: "key", State: state,
		Limits: store.Limits{MemoryMB: 1 << 31}, ExpiresAt: noon, IdleSeconds: 1,
	}
}

func TestASandboxReadsBackAsItWasStored(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db, s := t.Context(), withRun(t, location), sandboxIn("sbx", store.Placing)
		s.Template, s.CreatedAt, s.ResumeOnDemand = "base", noon, true
		write(t, db, func(tx store.Tx) error { return tx.AddSandbox(ctx, s) })
		equal(t, must(db.Sandbox(ctx, "sbx")), s)

		s.Route = identity.Route{Sandbox: "sbx", Generation: 2, Worker: "other", Substrate: "gvisor", Attempt: 3, Pod: "uid"}
		s.State, s.Reason, s.Snapshot, s.Saving, s.Standing, s.PublicPorts = store.Saving, "why", "old", "new", reach, []int{80}
		s.JournalOffset, s.LabelsApplied, s.Session, s.Turn, s.Beat, s.Timeline, s.Recoveries = 1<<40, 4, 5, 6, 7, 8, 9
		s.ExpiresAt, s.ChangedAt, s.LifetimeLeft = noon.Add(1e9), noon.Add(2e9), time.Hour
		s.Operation = store.Operation{ID: "op", Goal: store.ToMove, Fallback: true, Failure: "a guest's \x00"}
		write(t, db, func(tx store.Tx) error { return tx.UpdateSandbox(ctx, s) })
		equal(t, must(db.Sandbox(ctx, "sbx")), s)

		write(t, db, func(tx store.Tx) error {
			missing(t, tx.SetBeat(ctx, "sbx", s.Turn-1, 1))
			return tx.SetBeat(ctx, "sbx", s.Turn, 0)
		})
		equal(t, must(db.Sandbox(ctx, "sbx")).Beat, 0)
	})
}

func TestQueriesAgreeWithTheStatesPredicates(t *testing.T) {
	states := []store.SandboxState{
		store.Aborting, store.Activating, store.Deleted, store.Expired, store.Lost, store.Paused, store.Placing,
		store.Retiring, store.Revoked, store.Running, store.Saving, store.Starting, store.Stopping,
	}
	where := func(holds func(store.SandboxState) bool) (names string) {
		for _, state := range states {
			if holds(state) {
				names += " " + string(state)
			}
		}
		return sorted(names)
	}
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), withRun(t, location)
		for _, state := range states {
			write(t, db, func(tx store.Tx) error { return tx.AddSandbox(ctx, sandboxIn(string(state), state)) })
		}
		equal(t, sorted(ids(db.LiveSandboxesOf(ctx, "run"))), where(store.SandboxState.Live))
		equal(t, sorted(ids(db.ChangingSandboxes(ctx))), where(store.SandboxState.Changing))
		equal(t, sorted(ids(db.Residents(ctx, "w"))), where(store.SandboxState.Resident))
		equal(t, ids(db.SandboxesThatIdle(ctx, "w")), "running")
		equal(t, ids(db.SandboxesToStop(ctx, noon.Add(-time.Microsecond))), "stopping")
		equal(t, sorted(ids(db.SandboxesToStop(ctx, noon))), "paused running stopping")
		residents := len(must(db.Residents(ctx, "w")))
		equal(t, len(must(db.Epochs(ctx, slices.Repeat(strings.Fields(where(store.SandboxState.Live)), 5)...))), residents)
		equal(t, []int{len(must(db.ResidentsBefore(ctx, "w", 0))), len(must(db.ResidentsBefore(ctx, "w", 1)))}, []int{0, residents})

		equal(t, ids(db.Sandboxes(ctx, visible, store.Page{Limit: 2})), "stopping starting")
		equal(t, ids(db.Sandboxes(ctx, visible, store.Page{After: "lost", Limit: 2})), "expired activating")
		for _, other := range []store.Visible{{Tenant: "other"}, {Tenant: "tenant", StartedBy: "other"}, {Tenant: "tenant", Run: "other"}} {
			equal(t, ids(db.Sandboxes(ctx, other, all))+ids(db.Runs(ctx, other, all)), "")
		}

		equal(t, ids(db.RunsBehindTheirLabels(ctx)), "")
		write(t, db, func(tx store.Tx) error { return tx.UpdateRun(ctx, store.Run{ID: "run", Labels: []string{"private"}}) })
		equal(t, ids(db.RunsBehindTheirLabels(ctx)), "run")
		equal(t, ids(db.RunsStartedBy(ctx, "key"))+" "+ids(db.Runs(ctx, visible, all)), "run run")
		equal(t, must(db.RunTerms(ctx, "run")).RunID, "run")
	})
}

func garbage(t *testing.T, db *store.Store) (all []store.Snapshot, _ error) {
	for after := ""; ; {
		found, next, err := db.GarbageSnapshots(t.Context(), after)
		if all, after = append(all, found...), next; next == "" || err != nil {
			return all, err
		}
	}
}

func TestASnapshotIsGarbageOnlyWhenNothingRefersToIt(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db, sandbox := t.Context(), withRun(t, location), sandboxIn("sbx", store.Saving)
		sandbox.Snapshot, sandbox.Saving = "latest", "saving"
		kept := store.Snapshot{ID: "kept", Run: "run", Tenant: "tenant", Generation: 2, Standing: reach, Labels: []string{"l"}, Manifest: []byte{0, 255}, Kept: true, CreatedAt: noon}
		write(t, db, func(tx store.Tx) error {
			err := cmp.Or(tx.AddSandbox(ctx, sandbox), tx.PutSnapshot(ctx, kept), tx.PutSnapshot(ctx, store.Snapshot{ID: "held", Run: "run", HeldUntil: noon}))
			for _, id := range []string{"latest", "saving", "loose"} {
				err = cmp.Or(err, tx.PutSnapshot(ctx, store.Snapshot{ID: id, Run: "run"}))
			}
			return cmp.Or(err, tx.HoldSnapshot(ctx, "loose", noon))
		})
		equal(t, must(db.KeptSnapshots(ctx, visible, all)), []store.Snapshot{kept})
		equal(t, must(db.Snapshot(ctx, "saving")).Whole(), false)
		equal(t, ids(garbage(t, db)), "loose")
		equal(t, ids(db.OverheldSnapshots(ctx, noon)), "held")
		_, err := db.Snapshot(ctx, "loose")
		missing(t, err)
		write(t, db, func(tx store.Tx) error {
			return cmp.Or(tx.DeleteSnapshot(ctx, "loose"), tx.HoldSnapshot(ctx, "held", time.Time{}), tx.ReleaseSnapshotsOf(ctx, "run"))
		})
		equal(t, sorted(ids(garbage(t, db))), "held kept")
	})
}

func TestStepsAreFoundUntilTheirEndIsInTheLedger(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db, before := t.Context(), withRun(t, location), noon.Add(-time.Second)
		step := store.Step{ID: "open", Sandbox: "sbx", Run: "run", State: store.StepOpen, AskedBy: "key", Granted: reach, Revision: 2, ExpiresAt: noon}
		pending, revoked := step, step
		pending.ID, pending.State, pending.CreatedAt, pending.Escalation = "pending", store.StepPending, before, &store.Escalation{TTL: time.Minute}
		revoked.ID, revoked.RevokedBy, revoked.CreatedAt = "revoked", "person", noon
		write(t, db, func(tx store.Tx) error {
			return cmp.Or(tx.AddSandbox(ctx, sandboxIn("sbx", store.Running)), tx.PutStep(ctx, revoked), tx.PutStep(ctx, step), tx.PutStep(ctx, pending))
		})
		equal(t, must(db.Step(ctx, "pending")), pending)
		equal(t, ids(db.LiveSteps(ctx, "run", "")), "open pending revoked")
		equal(t, ids(db.LiveSteps(ctx, "run", "other")), "")
		equal(t, ids(db.OverdueSteps(ctx, before)), "revoked")
		equal(t, ids(db.PendingSteps(ctx, nil, before))+" "+ids(db.PendingSteps(ctx, &visible, before)), "pending pending")
		equal(t, ids(db.PendingSteps(ctx, nil, noon))+ids(db.PendingSteps(ctx, &store.Visible{Tenant: "other"}, before)), "")

		write(t, db, func(tx store.Tx) error {
			return cmp.Or(tx.EndStep(ctx, &revoked, before, "", ""), tx.EndStep(ctx, &pending, before, "", ""))
		})
		equal(t, ids(db.LiveStepsAskedBy(ctx, "key")), "open")
		equal(t, must(db.Steps(ctx, "sbx", all)), []store.Step{revoked, pending, step})
		denied := ledger.Action{Command: "cmd", Path: "/\x00é"}
		ok(t, db.Record(ctx, "run", ledger.Entry{Kind: ledger.Denial, Action: denied}))
		equal(t, must(db.Denials(ctx, "run", "cmd", 10)), []ledger.Action{denied})
		lines := must(db.Lines(ctx, "run", 1, 2))
		equal(t, len(lines) == 2 && strings.Contains(string(lines[0].Text), string(ledger.StepRevoked)), true)
	})
}

func TestAJoinTokenAdmitsOneWorker(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), open(t, location)
		good, old, key := []byte{0, 1}, []byte{0, 2}, []byte{255, 0}
		worker := store.Worker{Name: "w", PublicKey: key, State: store.WorkerReady, Draining: true, Session: 1, Renewal: 2, Beat: 3, Lease: time.Minute, KeysVersion: 4}
		worker.Address = "somewhere"
		write(t, db, func(tx store.Tx) error {
			ok(t, cmp.Or(tx.AddJoinToken(ctx, good, noon), tx.AddJoinToken(ctx, old, time.Unix(1, 0))))
			ok(t, cmp.Or(tx.UseJoinToken(ctx, good, key), tx.UseJoinToken(ctx, good, key)))
			missing(t, tx.UseJoinToken(ctx, good, []byte{255}))
			missing(t, tx.UseJoinToken(ctx, old, key))
			return cmp.Or(tx.PutWorker(ctx, store.Worker{Name: "w", PublicKey: old}), tx.PutWorker(ctx, worker))
		})
		equal(t, must(db.Workers(ctx)), []store.Worker{worker})
		write(t, db, func(tx store.Tx) error { return tx.DeleteWorker(ctx, "w") })
		_, err := db.Worker(ctx, "w")
		missing(t, err)
	})
}

func TestKeysGoWhenTheyRetireOrTheirParentGoes(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), open(t, location)
		parent := store.APIKey{ID: "parent", Hash: []byte{0}, Tenant: "tenant", Role: "agent", Policies: []string{"p"}, CreatedAt: noon}
		write(t, db, func(tx store.Tx) error {
			equal(t, must(tx.NextKeySetVersion(ctx)), 1)
			return cmp.Or(
				tx.AddAPIKey(ctx, parent), tx.AddAPIKey(ctx, store.APIKey{ID: "child", Hash: []byte{1}, Tenant: "tenant", Parent: "parent"}),
				tx.PutPrivateKey(ctx, store.PrivateKey{ID: "new", Sealed: []byte{1}}), tx.PutPrivateKey(ctx, store.PrivateKey{ID: "old", Sealed: []byte{1}, RetireAt: noon}),
			)
		})
		equal(t, must(db.APIKeyByHash(ctx, []byte{0})), parent)
		equal(t, ids(db.APIKeys(ctx, ""))+ids(db.APIKeys(ctx, "other")), "parent")
		equal(t, must(db.KeySetVersion(ctx)), 1)
		write(t, db, func(tx store.Tx) error {
			return cmp.Or(tx.DeleteAPIKey(ctx, "parent"), tx.DeleteRetiredKeys(ctx, noon))
		})
		equal(t, ids(db.PrivateKeys(ctx)), "new")
		_, err := db.APIKey(ctx, "child")
		missing(t, err)
	})
}

func TestACatalogIsItsTenants(t *testing.T) {
	onBoth(t, func(t *testing.T, location string) {
		ctx, db := t.Context(), open(t, location)
		latest := store.Policy{Tenant: "tenant", Name: "p", Version: 2, Hash: "h", Certificates: map[string][]byte{"host": {0}}}
		write(t, db, func(tx store.Tx) error {
			ok(t, cmp.Or(tx.PutPolicy(ctx, store.Policy{Tenant: "tenant", Name: "p", Version: 1}), tx.PutPolicy(ctx, latest), put(t, tx, "s")))
			missing(t, tx.DeletePolicy(ctx, "other", "p"))
			missing(t, tx.DeleteSecret(ctx, "other", "s"))
			return tx.DeleteSecret(ctx, "tenant", "s")
		})
		equal(t, must(db.Policy(ctx, "tenant", "p")), latest)
		equal(t, []int{len(must(db.Policies(ctx, "tenant"))), len(must(db.Policies(ctx, "other")))}, []int{1, 0})
		holds(t, db.Reader, "")
	})
}
