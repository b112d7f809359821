package control_test

import (
	"context"
	"crypto/rand"
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

var seeds = flag.Uint64("seeds", 5, "how many seeds the simulation tries")

const (
	stormRequests = 30
	stormPolicy   = `
scope: [{type: http, host: plain.test, methods: [GET], paths: ["/**"]}]
budget: {steps: 1000, requests: 30, max_ttl: 120s}`
)

var stages = []store.SandboxState{store.Saving, store.Retiring, store.Starting}

// storm is callers at work on a cluster whose parts keep failing.
type storm struct {
	*cluster
	// repairs are by the turn at which they are due.
	repairs       map[int][]func()
	turn, strikes int

	// The cluster's lock guards the rest.
	opened []store.Step
	// finished are the commands whose callers saw them exit.
	finished []finished
	calls    map[string]int
	sent     int
}

type finished struct {
	before  store.Sandbox
	command string
}

func TestW10NoFaultMakesTwoExecutionsOrLosesASandbox(t *testing.T) {
	events := []string{
		"call lost", "call unanswered", "call slow", "call late", "call repeated",
		"created", "paused", "resumed", "moved", "forked", "snapshot kept", "reactivated", "deleted", "command finished", "step closed", "step revoked",
		"spending: budget_exhausted", "worker silent", "worker lost", "a sandbox went back",
		"a stale route was refused", "a held execution served again", "a step was granted again", "an unwanted execution was stopped",
		"a command killed its host", "a command was asked for again", "a command was followed again", "at rest: running", "at rest: paused",
	}
	for _, stage := range stages {
		events = append(events, "replica crashed while "+string(stage), "worker failed while "+string(stage))
	}
	simulate(t, *seeds, events, func(t *testing.T, seed uint64) *cluster {
		s := newStorm(t, seed)
		s.rage()
		s.calm()
		s.checkRest()
		return s.cluster
	})
}

func TestW10ALateRegistrationEndsNoExecution(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorm(t, 0)
		sandbox, err := s.replicas[0].Sandboxes.Create(t.Context(), s.admin, lifecycle.Request{Run: s.run, Worker: "worker0"})
		s.must(err)
		_, err = s.machines[0].worker.control.Register(t.Context(), s.machines[0].description())
		s.must(err)
		s.pass(10 * time.Second)
		if live := s.live(); len(live) != 1 || live[0].Route != sandbox.Route {
			t.Fatalf("%s has become %+v", sandbox.Route, live)
		}

		s.locked(func() {
			s.machines[0].reboot(true)
			s.machines[0].startWorker()
		})
		if s.pass(time.Second); len(s.live()) != 0 {
			t.Fatal("the sandbox lives, though its worker has no trace of it")
		}
	})
}

func newStorm(t *testing.T, seed uint64) *storm {
	timing := fleet.Timing{Lease: 4 * time.Second, GiveUp: 10 * time.Second}
	return &storm{cluster: newCluster(t, seed, 2, 3, timing, stormPolicy), repairs: map[int][]func(){}, calls: map[string]int{}}
}

func (s *storm) rage() {
	s.locked(func() { s.weather = weather{lost: 2, unanswered: 2, slow: 8, late: 2, repeated: 3, fatal: 10} })
	actions := slices.Concat(
		slices.Repeat([]func(){s.exec, s.openStep, s.spend, s.spend, s.operate}, 4),
		slices.Repeat([]func(){s.create, s.endStep}, 3),
		[]func(){s.jam, s.jam, s.strike, s.strike, s.strike, func() { s.fail(pick(s, s.machines)) }},
	)
	for ; (s.turn < 220 || (s.strikes < 2*len(stages) && s.turn < 400)) && !s.t.Failed(); s.turn++ {
		for _, repair := range s.repairs[s.turn] {
			repair()
		}
		delete(s.repairs, s.turn)
		pick(s, actions)()
		s.pass(time.Duration(s.random.IntN(600)) * time.Millisecond)
	}
}

func (s *storm) calm() {
	for _, turn := range slices.Sorted(maps.Keys(s.repairs)) {
		for _, repair := range s.repairs[turn] {
			repair()
		}
	}
	s.locked(func() { s.weather = weather{} })
	// One worker stays cut off until it is given up, and one sandbox is left paused.
	s.pass(2 * time.Second)
	exiled, resting := pick(s, s.live()).Route.Worker, pick(s, s.live()).ID()
	s.locked(func() {
		for i := range s.replicas {
			s.severed[between(exiled, replicaName(i))] = true
		}
	})
	s.pass(s.timing.GiveUp + 2*time.Second)
	s.locked(func() { clear(s.severed) })
	s.pause(resting)
	// This outlasts the latest message, and a snapshot's hold.
	s.pass(25 * time.Second)
}

func pick[T any](s *storm, from []T) (chosen T) {
	if len(from) > 0 {
		chosen = from[s.random.IntN(len(from))]
	}
	return chosen
}

// pass lets time go by, and then compares what serves with what is on record.
func (s *storm) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
	live, err := s.db.LiveSandboxes(s.t.Context(), nil)
	s.must(err)
	var ids []string
	residents, promised := map[string]int64{}, map[string]int64{}
	for _, sandbox := range live {
		if ids = append(ids, sandbox.ID()); sandbox.State.Resident() {
			residents[sandbox.Route.Worker]++
			promised[sandbox.Route.Worker] += sandbox.Limits.MemoryMB
		}
	}
	epochs, err := s.db.Epochs(s.t.Context(), ids...)
	s.must(err)
	workers, err := s.db.Workers(s.t.Context())
	s.must(err)
	run, err := s.db.Run(s.t.Context(), s.run)
	s.must(err)
	defer s.lock()()
	for e := range s.servingLocked {
		if !epochs[e.route.Epoch()] {
			s.broken("%s serves, though its end is on record", e.route)
		}
	}
	for i, worker := range workers {
		if worker.Sandboxes != residents[worker.Name] || worker.PromisedMB != promised[worker.Name] {
			s.broken("%s counts %d sandboxes, and has %d", worker.Name, worker.Sandboxes, residents[worker.Name])
		}
		if s.seen["worker "+string(worker.State)]++; worker.Fenced() && s.machines[i].leased() {
			s.broken("%s is fenced, and has a lease", worker.Name)
		}
	}
	if int64(s.sent) > run.Spent.Requests || run.Spent.Requests > stormRequests {
		s.broken("%d requests were sent, and %d of %d are on record", s.sent, run.Spent.Requests, stormRequests)
	}
}

func (s *storm) live() []store.Sandbox {
	sandboxes, err := s.db.LiveSandboxesOf(s.t.Context(), s.run)
	s.must(err)
	return sandboxes
}

// ask makes a call through some replica, without waiting for it, and notes the event if it succeeds.
func (s *storm) ask(event string, call func(context.Context, *replica) error) *replica {
	r := pick(s, s.replicas)
	if r.life.Err() != nil {
		return r
	}
	s.locked(func() { s.calls[event]++ })
	// A caller learns of a replica's crash at once.
	answered := context.AfterFunc(r.life, func() { s.locked(func() { s.calls[event]-- }) })
	go func() {
		err := call(r.life, r)
		if !answered() {
			return
		}
		defer s.lock()()
		switch s.calls[event]--; {
		case err == nil:
			s.seen[event]++
		case fault.From(err) == nil && r.life.Err() == nil:
			s.broken("instead of %q, a caller got an internal error: %v", event, err)
		}
	}()
	return r
}

func failure[T any](_ T, err error) error { return err }

func (s *storm) create() {
	if request := (lifecycle.Request{Run: s.run, ResumeOnDemand: s.random.IntN(2) == 0}); len(s.live()) < 4 {
		s.ask("created", func(ctx context.Context, r *replica) error { return failure(r.Sandboxes.Create(ctx, s.admin, request)) })
	}
}

func (s *storm) operate() {
	live := s.live()
	sandbox := pick(s, live)
	id, worker := sandbox.ID(), pick(s, []string{"", "", pick(s, s.machines).name})
	switch choice := s.random.IntN(12); {
	case sandbox.State == store.Paused && choice < 8:
		s.ask("resumed", func(ctx context.Context, r *replica) error {
			return failure(r.Sandboxes.Resume(ctx, s.admin, id, worker, false))
		})
	case choice < 3:
		s.pause(id)
	case choice < 4:
		s.move(id, worker)
	case choice < 6:
		s.ask("reactivated", func(ctx context.Context, r *replica) error { return failure(r.Sandboxes.Reactivate(ctx, s.admin, id)) })
	case choice < 8:
		s.ask("snapshot kept", func(ctx context.Context, r *replica) error { return failure(r.Sandboxes.Snapshot(ctx, s.admin, id)) })
	case choice < 10 && len(live) < 6:
		s.ask("forked", func(ctx context.Context, r *replica) error {
			return failure(r.Sandboxes.Fork(ctx, s.admin, id, worker))
		})
	default:
		s.ask("deleted", func(ctx context.Context, r *replica) error { return r.Sandboxes.Delete(ctx, s.admin, id) })
	}
}

func (s *storm) pause(id string) {
	s.ask("paused", func(ctx context.Context, r *replica) error { return failure(r.Sandboxes.Pause(ctx, s.admin, id)) })
}

func (s *storm) move(id, worker string) *replica {
	return s.ask("moved", func(ctx context.Context, r *replica) error {
		return failure(r.Sandboxes.Move(ctx, s.admin, id, worker))
	})
}

func (s *storm) recentStep() store.Step {
	defer s.lock()()
	return pick(s, s.opened[max(len(s.opened)-6, 0):])
}

func (s *storm) openStep() {
	id, request := pick(s, s.live()).ID(), policy.Request{Step: "s", TTLSeconds: 10 + s.random.IntN(100), Capabilities: []capability.Capability{reach("plain")}}
	s.ask("step opened", func(ctx context.Context, r *replica) error {
		step, err := r.Steps.Open(ctx, s.admin, id, request)
		if err == nil {
			s.locked(func() { s.opened = append(s.opened, step) })
		}
		return err
	})
}

func (s *storm) endStep() {
	id, event := s.recentStep().ID, pick(s, []string{"step closed", "step revoked"})
	s.ask(event, func(ctx context.Context, r *replica) error {
		end := r.Steps.Close
		if event == "step revoked" {
			end = r.Steps.Revoke
		}
		_, err := end(ctx, s.admin, id)
		s.locked(func() { s.ended[id] = s.ended[id] || err == nil })
		return err
	})
}

// spend has every host send a request for each step that it holds, whatever the control plane thinks of that host.
func (s *storm) spend() {
	defer s.lock()()
	for _, m := range s.machines {
		for _, e := range m.executions {
			for step := range e.steps {
				if step != "" && e.running && e.holds(step) {
					s.sendLocked(m.worker, e, step)
				}
			}
		}
	}
}

func (s *storm) sendLocked(w *worker, e *execution, step string) {
	go s.locked(func() {
		if w.spend(e, step) {
			s.sent++
		}
	})
}

type commandID struct{ id string }

func (c *commandID) Started(command *pb.CommandInfo) error { c.id = command.GetCommand(); return nil }
func (c *commandID) Output(*pb.Output) error               { return nil }

func (s *storm) runCommand(ctx context.Context, r *replica, before store.Sandbox, step string) error {
	var started commandID
	_, err := r.Commands.Run(ctx, s.admin, before.ID(), commands.Request{StepID: step, Argv: []string{rand.Text(), before.ID(), step}}, &started)
	if err == nil {
		s.locked(func() { s.finished = append(s.finished, finished{before, started.id}) })
	}
	return err
}

func (s *storm) exec() {
	sandbox, step := pick(s, s.live()), s.recentStep()
	if step.Sandbox != sandbox.ID() {
		step.ID = ""
	}
	s.ask("command finished", func(ctx context.Context, r *replica) error { return s.runCommand(ctx, r, sandbox, step.ID) })
}

func (s *storm) later(repair func()) {
	turn := s.turn + 1 + s.random.IntN(pick(s, []int{5, 20, 60}))
	s.repairs[turn] = append(s.repairs[turn], repair)
}

func (s *storm) jam() {
	procedure := pick(s, []string{"Close", "Close", "Stop", "Stop", "Open", "Start", "Activate", "Report", "Renew"})
	s.locked(func() { s.weather.jammed = procedure })
	s.later(func() { s.locked(func() { s.weather.jammed = "" }) })
}

// strike crashes a move's replica, or fails its worker, at each stage in turn.
func (s *storm) strike() {
	running := slices.DeleteFunc(s.live(), func(s store.Sandbox) bool { return s.State != store.Running })
	id, stage := pick(s, running).ID(), stages[s.strikes%len(stages)]
	r := s.move(id, "")
	for waited := 0; id != "" && r.life.Err() == nil && waited < 30; waited++ {
		time.Sleep(50 * time.Millisecond)
		synctest.Wait()
		sandbox, err := s.db.Sandbox(s.t.Context(), id)
		switch s.must(err); {
		case sandbox.State != stage:
			continue
		case s.strikes%2 == 0:
			r.crash()
			s.note("replica crashed while " + string(stage))
			s.later(func() { s.startReplica(slices.Index(s.replicas, r)) })
		default:
			s.fail(s.machines[slices.IndexFunc(s.machines, func(m *machine) bool { return m.name == sandbox.Route.Worker })])
			s.note("worker failed while " + string(stage))
		}
		s.strikes++
		return
	}
}

func (s *storm) fail(m *machine) {
	defer s.lock()()
	switch choice := s.random.IntN(10); {
	case m.worker.life.Err() != nil:
	case choice < 4:
		// The last of these leaves the worker one replica.
		for i := range len(s.replicas) - choice/3 {
			way := between(m.name, replicaName(i))
			s.severed[way] = true
			s.later(func() { s.locked(func() { delete(s.severed, way) }) })
		}
	case choice < 6:
		if e := m.executions[pick(s, slices.Sorted(maps.Keys(m.executions)))]; e != nil && e.running {
			e.stop(&pb.Ending{Reason: "its host died"})
		}
	default:
		if m.crashWorker(); choice >= 8 {
			m.reboot(choice == 9)
		}
		s.later(func() { s.locked(m.startWorker) })
	}
}

// checkRest finds every sandbox usable, with all that it did since it last went back, and then nothing left once the run has gone.
func (s *storm) checkRest() {
	ctx, r := s.t.Context(), s.replicas[0]
	for _, sandbox := range s.live() {
		if s.note("at rest: " + string(sandbox.State)); sandbox.State != store.Running && sandbox.State != store.Paused {
			s.t.Fatalf("%s is still %s", sandbox.Route, sandbox.State)
		}
		now, err := r.Sandboxes.Resume(ctx, s.admin, sandbox.ID(), "", false)
		s.must(err)
		if err := s.runCommand(ctx, r, sandbox, ""); err != nil {
			s.t.Fatalf("%s cannot be used: %v", now.Route, err)
		}
		s.checkMemory(now)
	}
	// Hosts race for what is left of the budget.
	s.locked(func() {
		for _, m := range s.machines {
			for _, e := range m.executions {
				for range stormRequests / 2 {
					s.sendLocked(m.worker, e, "")
				}
			}
		}
	})
	// Only now, since a command's caller waits through a pause.
	s.pass(5 * time.Second)
	s.locked(func() {
		for event, count := range s.calls {
			if count > 0 {
				s.broken("a caller still waits for %q", event)
			}
		}
	})
	s.must(r.Sandboxes.RevokeRun(ctx, s.admin, s.run))
	s.pass(15 * time.Second)
	parts, err := filepath.Glob(filepath.Join(s.dir, "blobs", "*", layout.PartHost))
	s.must(err)
	defer s.lock()()
	for _, m := range s.machines {
		if len(m.executions) > 0 || len(parts) > 0 {
			s.broken("%s is left with %d executions, and the store with %q", m.name, len(m.executions), parts)
		}
	}
}

func (s *storm) checkMemory(now store.Sandbox) {
	defer s.lock()()
	if now.Timeline > 0 {
		s.seen["a sandbox went back"]++
	}
	for e := range s.servingLocked {
		for _, f := range s.finished {
			if e.route == now.Route && f.before.ID() == now.ID() && f.before.Timeline == now.Timeline && !e.memory.Ran[f.command] {
				s.broken("%s has forgotten command %s without going back", e.route, f.command)
			}
		}
	}
}
