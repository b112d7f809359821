package control_test

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/grant"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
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

// world is one caller's use of a run, while calls are lost and the control plane restarts.
type world struct {
	*cluster
	ctx   context.Context
	plane *replica

	approver  access.Caller
	sandboxes []store.Sandbox
	steps     []store.Step

	// The model: what a person approved, and what hosts were allowed to send.
	approved            map[string]bool
	raised, spent       int64
	runRevoked, private bool
}

func TestARunNeverHoldsMoreThanItWasGranted(t *testing.T) {
	simulate(t, 12, []string{"approved", "private", "spent", "exhausted", "revoked", "renewed"}, func(t *testing.T, seed uint64) *cluster {
		w := newWorld(t, seed)
		actions := []func(){w.request, w.request, w.request, w.spend, w.spend, w.spend, w.decide, w.decide, w.renew, w.end, w.jump, w.restart}
		for turn := range 150 {
			if turn == 135 {
				w.runRevoked = w.plane.Sandboxes.RevokeRun(w.ctx, w.approver, w.run) == nil
			}
			actions[w.random.IntN(len(actions))]()
			synctest.Wait()
			w.check()
		}
		return w.cluster
	})
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{cluster: newCluster(t, seed, 1, 1, fleet.Timing{Lease: 10 * time.Second}, modelPolicy), ctx: t.Context(), approved: map[string]bool{}}
	w.plane = w.replicas[0]
	approver, err := w.plane.Keys.Create(w.ctx, w.admin, access.KeyRequest{Name: "person", Role: access.Approver})
	w.must(err)
	for w.approver = (access.Caller{APIKey: approver.APIKey}); len(w.sandboxes) < 2; {
		sandbox, err := w.plane.Sandboxes.Create(w.ctx, w.admin, lifecycle.Request{Run: w.run, LifetimeSeconds: 86400})
		w.must(err)
		w.sandboxes = append(w.sandboxes, sandbox)
	}
	w.locked(func() { w.weather = weather{lost: 10, unanswered: 10} })
	return w
}

// restart is a crash with whatever lost calls have left half done, after which time may have passed.
func (w *world) restart() {
	w.plane.crash()
	time.Sleep(time.Duration(w.random.IntN(3)) * 20 * time.Second)
	w.startReplica(0)
	w.plane = w.replicas[0]
}

func reach(host string) capability.Capability {
	return capability.Capability{Type: capability.HTTP, Host: host + ".test", Methods: []string{"GET"}, Paths: []string{"/**"}}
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
		request.Capabilities = append(request.Capabilities, reach(hosts[w.random.IntN(len(hosts))]))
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
		w.locked(func() { w.ended[step.ID] = w.ended[step.ID] || err == nil })
		return
	}
	// An approval that could not be delivered has been given all the same.
	if decided, _ := w.plane.Steps.Approve(w.ctx, w.approver, step.ID, 0); decided.Revision == 1 && !w.approved[step.ID] && decided.Escalation != nil && decided.Escalation.DecidedBy == "person" {
		w.approved[step.ID] = true
		w.raised += step.Request.Escalate.Budget.Requests
		w.note("approved")
	}
}

func (w *world) renew() {
	if _, err := w.plane.Steps.Renew(w.ctx, w.admin, w.someStep().ID, 1+w.random.IntN(60)); err == nil {
		w.note("renewed")
	}
}

func (w *world) end() {
	step, end := w.someStep(), w.plane.Steps.Close
	if w.random.IntN(2) == 0 {
		end = w.plane.Steps.Revoke
	}
	if ended, err := end(w.ctx, w.admin, step.ID); err == nil {
		w.locked(func() { w.ended[step.ID] = true })
		w.note(string(ended.State))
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
		w.note("spent")
	case fault.Is(err, fault.BudgetExhausted) && fits:
		w.t.Fatalf("%d was refused after %d of %d", cost, w.spent, requestLimit+w.raised)
	case fault.Is(err, fault.BudgetExhausted):
		w.note("exhausted")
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

// holder is a step of a sandbox, or its standing.
type holder struct{ sandbox, step string }

// holding returns what is in force now.
func (w *world) holding() map[holder]grant.Terms {
	defer w.lock()()
	inForce := map[holder]grant.Terms{}
	for e := range w.servingLocked {
		for step, terms := range e.steps {
			if e.holds(step) {
				inForce[holder{e.route.Sandbox, step}] = terms
			}
		}
	}
	return inForce
}

func (w *world) check() {
	until, hosts := w.granted(), map[string]bool{}
	for at, terms := range w.holding() {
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
		w.note("private")
	}
	if w.private = w.private || hosts["private.test"]; w.private && hosts["public.test"] {
		w.t.Fatal("the run has had private data, and holds the public internet")
	}
}
