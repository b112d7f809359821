//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"syscall"

	"github.com/writ-sandbox/writ/client"
)

// tenantChanges go on in both phases.
var tenantChanges = []event{
	toResident("move", (*box).move),
	toResident("pause", func(b *box) {
		// Its next call resumes it too, so this resume races with those.
		if b.change("pause", 0, (*client.Client).Pause) == nil {
			_ = b.change("resume", 0, func(api *client.Client, ctx context.Context, id string) (client.Sandbox, error) {
				return api.Resume(ctx, id, client.Resumption{})
			})
		}
	}),
	toResident("reactivate", func(b *box) { _ = b.change("reactivate", 0, (*client.Client).Reactivate) }),
	toResident("fork", func(b *box) {
		if fork, err := b.fork(); err == nil {
			_, _, _ = fork.readMarker(), fork.runInStep(), fork.delete()
		}
	}),
}

var operatorChanges = []event{
	rotation("grant"),
	{"drain", (*soak).drain},
	rotation("token"),
	{"rotate an API key", (*soak).rotateAPIKey},
	{"rolling restart", (*soak).rollingRestart},
	rotation("ledger"),
	rotation("cluster-root"),
	rotation("gateway-root"),
}

// toResident drops the errors of operations, which are counted.
func toResident(name string, change func(*box)) event {
	return event{name, func(s *soak, _ context.Context, random *rand.Rand) error {
		change(pick(random, s.residents).box.Load())
		return nil
	}}
}

// change is an operation whose reply is the sandbox, at a generation that is higher by at least some steps.
func (b *box) change(kind string, advance int64, call func(*client.Client, context.Context, string) (client.Sandbox, error)) error {
	return b.do(kind, func(ctx context.Context) error {
		least := b.newest.Load() + advance
		sandbox, err := call(b.api(), ctx, b.id)
		if err != nil {
			return err
		}
		return b.check(markerOf(sandbox), least)
	})
}

func (b *box) move() {
	_ = b.change("move", 1, func(api *client.Client, ctx context.Context, id string) (client.Sandbox, error) {
		return api.Move(ctx, id, client.Placement{})
	})
}

func rotation(purpose string) event {
	return event{"rotate the " + purpose + " key", func(s *soak, _ context.Context, _ *rand.Rand) error {
		_ = s.do("rotate a key", func(ctx context.Context) error {
			_, err := s.operator.RotateSigningKey(ctx, client.Rotation{Purpose: purpose})
			return err
		})
		return nil
	}}
}

func (s *soak) rotateAPIKey(_ context.Context, random *rand.Rand) error {
	t := pick(random, s.tenants)
	_ = s.do("rotate a key", func(ctx context.Context) error {
		key, err := t.api.Load().RotateKey(ctx, t.keyID, client.KeyRotation{OverlapSeconds: 600})
		if err == nil {
			t.api.Store(s.operator.WithKey(key.Key))
		}
		return err
	})
	return nil
}

func (s *soak) drain(_ context.Context, random *rand.Rand) error {
	worker := pick(random, s.workers).name
	_ = s.do("drain", func(ctx context.Context) error { return s.operator.DrainWorker(ctx, worker) })
	return s.do("undrain", func(ctx context.Context) error { return s.operator.UndrainWorker(ctx, worker) })
}

// rollingRestart stops and starts each process in turn, with its sandboxes in place. The first replica and worker take part only once.
func (s *soak) rollingRestart(ctx context.Context, _ *rand.Rand) error {
	for _, m := range s.members() {
		if s.rolled && (m == s.replicas[0] || m == s.workers[0]) {
			continue
		}
		s.tally.note("process restarted")
		if err := m.restart(syscall.SIGTERM); err != nil {
			return err
		}
		if err := s.balancer.awaitHealth(ctx); err != nil {
			return err
		}
	}
	s.rolled = true
	return nil
}
