//go:build linux

package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

// A brief fault ends within a lease. A long one outlasts the giving up of a worker, so its sandboxes start elsewhere while they still run there.
const brief, long = faultLease / 2, faultGiveUp + faultLease

var faults = []event{
	fault("kill a replica", func(s *soak, _ context.Context, _ *rand.Rand) error { return s.replicas[1].restart(syscall.SIGKILL) }),
	fault("kill a worker", func(s *soak, _ context.Context, random *rand.Rand) error {
		return pick(random, s.workers[1:]).restart(syscall.SIGKILL)
	}),
	fault("kill a host or a kernel", func(s *soak, _ context.Context, random *rand.Rand) error {
		signalAll(syscall.SIGKILL, s.sandboxProcess(random))
		return nil
	}),
	fault("crash the database", func(s *soak, _ context.Context, _ *rand.Rand) error { return s.restartDatabase() }),
	freezing("a replica", func(s *soak, random *rand.Rand) []int { return []int{pick(random, s.replicas).PID()} }),
	freezing("a worker", func(s *soak, random *rand.Rand) []int { return []int{pick(random, s.workers).PID()} }),
	freezing("a host or a kernel", (*soak).sandboxProcess),
	freezing("the database", func(s *soak, _ *rand.Rand) []int { return testbed.Family(s.database.server.Process.Pid) }),
	cutting("a worker off", func(s *soak, random *rand.Rand) []*cable {
		w := pick(random, s.workers)
		return slices.Concat(w.inward, w.outward)
	}),
	cutting("one way of a worker's", func(s *soak, random *rand.Rand) []*cable {
		w := pick(random, s.workers)
		return pick(random, [][]*cable{w.inward, w.outward})
	}),
	cutting("a replica from the database", func(s *soak, random *rand.Rand) []*cable { return pick(random, s.replicas).outward }),
	fault("fill a worker's disk", func(s *soak, ctx context.Context, random *rand.Rand) error {
		return fill(ctx, pick(random, s.workers).Dir, faultGiveUp)
	}),
	fault("fill the snapshots' disk", func(s *soak, ctx context.Context, _ *rand.Rand) error { return fill(ctx, s.snapshots(), faultGiveUp) }),
	fault("fill the database's disk", func(s *soak, ctx context.Context, _ *rand.Rand) error {
		// PostgreSQL stops when it cannot write its log.
		return cmp.Or(fill(ctx, s.database.dir, faultGiveUp), s.restartDatabase())
	}),
}

// fault is followed by a wait for the whole cluster to serve again.
func fault(name string, cause func(*soak, context.Context, *rand.Rand) error) event {
	return event{name, func(s *soak, ctx context.Context, random *rand.Rand) error {
		if err := cause(s, ctx, random); err != nil {
			return err
		}
		return s.awaitService(ctx)
	}}
}

func duration(random *rand.Rand) time.Duration {
	return pick(random, []time.Duration{brief, long, long})
}

func freezing(what string, victims func(*soak, *rand.Rand) []int) event {
	return fault("freeze "+what, func(s *soak, ctx context.Context, random *rand.Rand) error {
		pids := victims(s, random)
		signalAll(syscall.SIGSTOP, pids)
		rest(ctx, duration(random))
		signalAll(syscall.SIGCONT, pids)
		return nil
	})
}

func cutting(what string, cables func(*soak, *rand.Rand) []*cable) event {
	return fault("cut "+what, func(s *soak, ctx context.Context, random *rand.Rand) error {
		for _, c := range cables(s, random) {
			c.cut.Lock()
			defer c.cut.Unlock()
		}
		rest(ctx, duration(random))
		return nil
	})
}

func signalAll(signal syscall.Signal, pids []int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// sandboxProcess gives the host or the kernel of a resident that is running.
func (s *soak) sandboxProcess(random *rand.Rand) []int {
	for _, i := range random.Perm(len(s.residents)) {
		for _, w := range s.workers {
			found, _ := w.Processes(s.residents[i].box.Load().id) // it is on one worker at most
			if victim := pick(random, []evidence.Process{found.Bridge, found.Kernel}); victim.Exists() {
				return []int{victim.PID}
			}
		}
	}
	return nil
}

func (s *soak) restartDatabase() error {
	s.database.crash()
	return s.database.start()
}
