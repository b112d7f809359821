package control_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/guard"
)

const (
	stepLimit, requestLimit, escalationLimit, raise = 30, 40, 8, 5

	modelPolicy = `
scope:
  - {type: http, host: plain.test, methods: [GET], paths: ["/**"]}
  - {type: http, host: private.test, methods: [GET], paths: ["/**"], labels: [private]}
  - {type: http, host: public.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}
standing: [{type: http, host: public.test, methods: [GET], paths: ["/**"], when: '!("private" in run.labels)'}]
forbid: [{type: http, host: forbidden.test}]
budget: {steps: 30, requests: 40, escalations: 8, max_ttl: 60s}
escalation:
  - {name: ask, decision: ask, pending_timeout: 90s, budget: {requests: 5},
     within: [{type: http, host: asked.test, methods: [GET], paths: ["/**"]}, {type: http, host: forbidden.test, methods: [GET], paths: ["/**"]}]}`
)

// world is the real control plane on a real database, with a fake worker and a fake clock.
type world struct {
	t      *testing.T
	ctx    context.Context
	random *rand.Rand
	dir    string
	worker *fakeWorker
	plane  *control.Plane
	crash  func()

	admin, approver access.Caller
	run             string
	sandboxes       []store.Sandbox
	steps           []store.Step

	// The model: what a person approved, what was confirmed as ended, and what hosts were allowed to send.
	approved, ended     map[string]bool
	raised, spent       int64
	runRevoked, private bool
	seen                map[string]int
}

func TestARunNeverHoldsMoreThanItWasGranted(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed, seen)
				actions := []func(){w.request, w.request, w.request, w.spend, w.spend, w.spend, w.decide, w.decide, w.renew, w.end, w.jump, w.restart}
				for turn := range 150 {
					if turn == 135 {
						w.runRevoked = w.plane.Sandboxes.RevokeRun(w.ctx, w.approver, w.run) == nil
					}
					actions[w.random.IntN(len(actions))]()
					synctest.Wait()
					w.check()
				}
			})
		})
	}
	for _, event := range []string{"approved", "private", "spent", "exhausted", "revoked", "renewed"} {
		if seen[event] == 0 {
			t.Errorf("no sequence reached %q: %v", event, seen)
		}
	}
}

func newWorld(t *testing.T, seed uint64, seen map[string]int) *world {
	w := &world{
		t: t, ctx: context.Background(), random: rand.New(rand.NewPCG(seed, 1)), dir: t.TempDir(), seen: seen,
		worker: newFakeWorker(rand.New(rand.NewPCG(seed, 2))), approved: map[string]bool{}, ended: map[string]bool{},
	}
	w.start()
	t.Cleanup(func() { w.crash(); _ = w.worker.server.Close() })
	var secret string
	w.must(w.plane.Keys.Bootstrap(w.ctx, func(s string) error { secret = s; return nil }))
	admin, err := w.plane.Keys.Authenticate(w.ctx, secret)
	w.must(err)
	approver, err := w.plane.Keys.Create(w.ctx, admin, access.KeyRequest{Name: "person", Role: access.Approver})
	w.must(err)
	w.admin, w.approver = admin, access.Caller{APIKey: approver.APIKey}
	_, err = w.plane.Catalog.PutPolicy(w.ctx, admin, "model", []byte(modelPolicy))
	w.must(err)
	run, _, err := w.plane.Runs.Start(w.ctx, admin, policy.RunRequest{Policy: "model"})
	w.must(err)
	for w.run = run.ID; len(w.sandboxes) < 2; {
		sandbox, err := w.plane.Sandboxes.Create(w.ctx, admin, lifecycle.Request{Run: run.ID, LifetimeSeconds: 86400})
		w.must(err)
		w.sandboxes = append(w.sandboxes, sandbox)
	}
	w.worker.lossy = true
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) start() {
	plane, err := control.Open(w.ctx, control.Config{
		Database: filepath.Join(w.dir, "db"), MasterKey: filepath.Join(w.dir, "key"), Log: slog.New(slog.DiscardHandler),
	})
	w.must(err)
	w.worker.keys, err = guard.DecodeKeys(plane.Keyring.Keys().GrantKeys)
	w.must(err)
	plane.Fleet.Register(fleet.Worker{Name: "fake", Address: "fake:1", Substrate: "fake"})
	registered, _ := plane.Fleet.Find("fake")
	registered.Transport.DialTLSContext = w.worker.dial
	sweeping, stop := context.WithCancel(w.ctx)
	swept := make(chan struct{})
	go func() { plane.Sweep(sweeping); close(swept) }()
	w.plane, w.crash = plane, func() { stop(); <-swept; w.must(plane.Close()) }
}

// restart is a crash with whatever lost calls have left half done, after which time may have passed.
func (w *world) restart() {
	w.crash()
	time.Sleep(time.Duration(w.random.IntN(3)) * 20 * time.Second)
	w.start()
}

func (w *world) jump() { time.Sleep(time.Duration(w.random.IntN(8000)) * time.Millisecond) }

func (w *world) someStep() store.Step {
	if len(w.steps) == 0 {
		return store.Step{ID: "none"}
	}
	return w.steps[len(w.steps)-1-w.random.IntN(min(len(w.steps), 5))]
}

func (w *world) request() {
	request := policy.Request{Step: "s", TTLSeconds: 1 + w.random.IntN(60)}
	hosts := []string{"plain", "plain", "plain", "public", "public", "public", "asked", "asked", "private", "forbidden", "other"}
	for range 1 + w.random.IntN(2) {
		request.Capabilities = append(request.Capabilities, capability.Capability{
			Type: capability.HTTP, Host: hosts[w.random.IntN(len(hosts))] + ".test", Methods: []string{"GET"}, Paths: []string{"/**"},
		})
	}
	if w.random.IntN(3) == 0 {
		request.Escalate = &policy.Escalate{Reason: "r", Budget: budget.Amounts{Requests: int64(w.random.IntN(2) * raise)}}
	}
	if step, err := w.plane.Steps.Open(w.ctx, w.admin, w.sandboxes[w.random.IntN(2)].ID(), request); err == nil {
		w.steps = append(w.steps, step)
	}
}

func (w *world) decide() {
	step := w.someStep()
	if _, err := w.plane.Steps.Approve(w.ctx, w.admin, step.ID, 0); err == nil {
		w.t.Fatal("the asker approved")
	}
	if w.random.IntN(4) == 0 {
		_, err := w.plane.Steps.Deny(w.ctx, w.approver, step.ID, "")
		w.ended[step.ID] = w.ended[step.ID] || err == nil
		return
	}
	// An approval that could not be delivered has been given all the same.
	if decided, _ := w.plane.Steps.Approve(w.ctx, w.approver, step.ID, 0); decided.Revision == 1 && !w.approved[step.ID] && decided.Escalation != nil && decided.Escalation.DecidedBy == "person" {
		w.approved[step.ID] = true
		w.raised += step.Request.Escalate.Budget.Requests
		w.seen["approved"]++
	}
}

func (w *world) renew() {
	if _, err := w.plane.Steps.Renew(w.ctx, w.admin, w.someStep().ID, 1+w.random.IntN(60)); err == nil {
		w.seen["renewed"]++
	}
}

func (w *world) end() {
	step, end := w.someStep(), w.plane.Steps.Close
	if w.random.IntN(2) == 0 {
		end = w.plane.Steps.Revoke
	}
	if ended, err := end(w.ctx, w.admin, step.ID); err == nil {
		w.ended[step.ID] = true
		w.seen[string(ended.State)]++
	}
}

func (w *world) spend() {
	step, cost := w.someStep(), int64(1+w.random.IntN(6))
	sandbox := w.sandboxes[max(slices.IndexFunc(w.sandboxes, func(s store.Sandbox) bool { return s.ID() == step.Sandbox }), 0)]
	fits := w.spent+cost <= requestLimit+w.raised
	switch err := w.plane.Steps.Spend(w.ctx, sandbox, step.ID, budget.Amounts{Requests: cost}); {
	case err == nil && (!fits || w.ended[step.ID] || w.runRevoked):
		w.t.Fatalf("%s spent %d after %d of %d", step.ID, cost, w.spent, requestLimit+w.raised)
	case err == nil:
		w.spent += cost
		w.seen["spent"]++
	case fault.Is(err, fault.BudgetExhausted) && fits:
		w.t.Fatalf("%d was refused after %d of %d", cost, w.spent, requestLimit+w.raised)
	case fault.Is(err, fault.BudgetExhausted):
		w.seen["exhausted"]++
	}
}

// granted reads from the ledger alone until when each step may be held.
func (w *world) granted() map[string]time.Time {
	var export bytes.Buffer
	w.must(w.plane.Runs.Export(w.ctx, w.admin, w.run, &export))
	until, counts := map[string]time.Time{}, map[ledger.Kind]int{}
	for line := range bytes.Lines(export.Bytes()) {
		var entry struct {
			Kind      ledger.Kind
			Step      string
			ExpiresAt time.Time `json:"expires_at"`
		}
		w.must(json.Unmarshal(line, &entry))
		switch counts[entry.Kind]++; entry.Kind {
		case ledger.StepGranted, ledger.StepRenewed:
			until[entry.Step] = entry.ExpiresAt
		case ledger.StepClosed, ledger.StepExpired, ledger.StepRevoked:
			delete(until, entry.Step)
		}
	}
	if counts[ledger.StepGranted]+counts[ledger.StepRenewed] > stepLimit || counts[ledger.EscalationRequested] > escalationLimit {
		w.t.Fatalf("the budget is overspent: %v", counts)
	}
	return until
}

func (w *world) check() {
	until, hosts := w.granted(), map[string]bool{}
	for at, terms := range w.worker.holding() {
		deadline, recorded := until[at.step]
		switch {
		case w.runRevoked || w.ended[at.step]:
			w.t.Fatalf("%v is held after its end was confirmed", at)
		case at.step != "" && (!recorded || !time.Now().Before(deadline)):
			w.t.Fatalf("%v is held, and the ledger does not say so", at)
		}
		for _, c := range terms.Authority.Allow {
			hosts[c.Host] = true
			if c.Host == "forbidden.test" || c.Host == "other.test" || (c.Host == "asked.test" && !w.approved[at.step]) {
				w.t.Fatalf("%v holds %v", at, c)
			}
		}
	}
	if hosts["private.test"] {
		w.seen["private"]++
	}
	if w.private = w.private || hosts["private.test"]; w.private && hosts["public.test"] {
		w.t.Fatal("the run has had private data, and holds the public internet")
	}
}
