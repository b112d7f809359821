package control_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control"
	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fleet"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// cluster is real replicas on one real database, with model workers, an unreliable network and a fake clock.
// A seed fixes the choices but not Go's scheduling, so a failure may take a few runs to show again.
type cluster struct {
	t      *testing.T
	dir    string
	timing fleet.Timing
	// db is the test's own view of the database, and random belongs to its main goroutine.
	db     *store.Store
	random *rand.Rand

	admin access.Caller
	run   string

	// mu guards the rest, and all of the model workers.
	mu       sync.Mutex
	changed  sync.Cond
	dice     *rand.Rand
	weather  weather
	ports    map[string]listener
	severed  map[link]bool
	replicas []*replica
	machines []*machine
	// ended are the steps whose end a caller has had confirmed.
	ended map[string]bool
	// ran counts each command's starts, and used each step's requests.
	ran, used map[string]int
	seen      map[string]int
}

type replica struct {
	*control.Plane
	life  context.Context
	crash func()
}

func replicaName(i int) string { return fmt.Sprint("replica", i) }

// newCluster starts a run under a policy, once every worker has a lease.
func newCluster(t *testing.T, seed uint64, replicas, workers int, timing fleet.Timing, document string) *cluster {
	c := &cluster{
		t: t, dir: t.TempDir(), timing: timing, random: rand.New(rand.NewPCG(seed, 1)), dice: rand.New(rand.NewPCG(seed, 2)),
		ports: map[string]listener{}, severed: map[link]bool{}, replicas: make([]*replica, replicas),
		ended: map[string]bool{}, ran: map[string]int{}, used: map[string]int{}, seen: map[string]int{},
	}
	c.changed.L = &c.mu
	var err error
	c.db, err = store.Open(t.Context(), filepath.Join(c.dir, "db"))
	c.must(err)
	for i := range replicas {
		c.startReplica(i)
	}
	t.Cleanup(c.close)
	ctx, plane, secret := t.Context(), c.replicas[0], ""
	c.must(plane.Keys.Bootstrap(ctx, func(s string) error { secret = s; return nil }))
	c.admin, err = plane.Keys.Authenticate(ctx, secret)
	c.must(err)
	_, err = plane.Catalog.PutPolicy(ctx, c.admin, "model", []byte(document))
	c.must(err)
	run, _, err := plane.Runs.Start(ctx, c.admin, policy.RunRequest{Policy: "model"})
	c.must(err)
	c.run = run.ID
	for i := range workers {
		c.join(i)
	}
	time.Sleep(time.Second)
	return c
}

func (c *cluster) close() {
	for _, r := range c.replicas {
		r.crash()
	}
	c.locked(func() {
		for _, m := range c.machines {
			m.worker.kill()
		}
		clear(c.severed)
	})
	// What a crash has left behind ends with its own timeouts.
	time.Sleep(time.Hour)
	c.must(c.db.Close())
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) startReplica(i int) {
	life, kill := context.WithCancel(context.Background())
	plane, err := control.Open(life, control.Config{
		Database: filepath.Join(c.dir, "db"), Blobs: filepath.Join(c.dir, "blobs"), MasterKey: filepath.Join(c.dir, "key"),
		Dial: c.dialer(life, replicaName(i)), Timing: c.timing, Log: slog.New(slog.DiscardHandler),
	})
	c.must(err)
	go plane.Sweep()
	// Only on PostgreSQL does a replica poll for the others' commits. Here, one of its own makes it look.
	go func() {
		for len(c.replicas) > 1 && plane.Store().Write(life, func(store.Tx) error { return nil }) == nil {
			time.Sleep(200 * time.Millisecond)
		}
	}()
	defer c.lock()()
	c.listenLocked(life, replicaName(i), plane.Identity.ControlServer(), plane.Intake.Handler())
	c.replicas[i] = &replica{plane, life, sync.OnceFunc(func() {
		// The database goes first, so that nothing is handed over.
		err := plane.Store().Close()
		kill()
		c.must(errors.Join(err, plane.Close()))
	})}
}

// lock returns the unlock, which checks the invariants: no change of the model escapes them.
func (c *cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.unlock
}

func (c *cluster) unlock() {
	c.checkLocked()
	c.changed.Broadcast()
	c.mu.Unlock()
}

func (c *cluster) locked(change func()) {
	defer c.lock()()
	change()
}

// unlocked is for what takes time.
func (c *cluster) unlocked(slow func()) {
	c.unlock()
	defer c.mu.Lock()
	slow()
}

// until is called with the lock, which it gives up while it waits.
func (c *cluster) until(ctx context.Context, satisfied func() bool) error {
	if !satisfied() {
		defer context.AfterFunc(ctx, func() { c.locked(func() {}) })()
		c.changed.Broadcast()
	}
	for ctx.Err() == nil && !satisfied() {
		c.changed.Wait()
	}
	return ctx.Err()
}

func (c *cluster) note(event string) { c.locked(func() { c.seen[event]++ }) }

// broken reports only the first violation, from which others follow.
func (c *cluster) broken(format string, args ...any) {
	if !c.t.Failed() {
		c.t.Errorf("at %s: %s", time.Now().Format("04:05.000"), fmt.Sprintf(format, args...))
	}
}

// servingLocked yields the executions that could act now, or as soon as a hold ends.
func (c *cluster) servingLocked(yield func(*execution) bool) {
	for _, m := range c.machines {
		for _, e := range m.executions {
			if e.running && m.leased() && !yield(e) {
				return
			}
		}
	}
}

func (c *cluster) checkLocked() {
	serving := map[string]*execution{}
	for e := range c.servingLocked {
		if other := serving[e.route.Sandbox]; other != nil {
			c.broken("%s and %s serve at once", e.route, other.route)
		}
		serving[e.route.Sandbox] = e
		for step := range e.steps {
			if c.ended[step] && e.holds(step) {
				c.broken("%s holds %s, whose end was confirmed", e.route, step)
			}
		}
	}
}

// simulate plays each seed on a clock of its own, and fails unless they reach all of the events between them.
func simulate(t *testing.T, seeds uint64, events []string, play func(t *testing.T, seed uint64) *cluster) {
	var played sync.Map
	t.Run("seed", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { played.Store(seed, play(t, seed).seen) })
			})
		}
	})
	seen := map[string]int{}
	for _, value := range played.Range {
		counts, _ := value.(map[string]int)
		for event, count := range counts {
			seen[event] += count
		}
	}
	t.Log(seen)
	for _, event := range events {
		if seen[event] == 0 {
			t.Errorf("no seed reached %q", event)
		}
	}
}
