//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
)

const tenants, residentsEach = 3, 2

const policy = `version: 1
standing:
  - {type: fs, mount: /work, mode: write}
  - {type: port, ports: [8000]}
scope:
  - {type: http, host: api.soak.test, methods: [POST], paths: ["/**"]}
budget: {max_ttl: 5m}
upstreams:
  api.soak.test:
    origin: http://` + upstreamAddress + `
    credential: {secret: api, header: Authorization}
`

// soak is the load on one cluster.
type soak struct {
	*cluster
	phase     phase
	tally     *tally
	upstream  *upstream
	tenants   []*tenant
	residents []*resident
	// names and streams give tags, and seeded sources of chance.
	names, streams atomic.Uint64
	// rolled is set after the first rolling restart.
	rolled bool

	mu       sync.Mutex
	accounts []*account
}

type tenant struct {
	name, keyID, secret string
	api                 atomic.Pointer[client.Client]
}

func newSoak(ctx context.Context, c *cluster, p phase) (s *soak, err error) {
	s = &soak{cluster: c, phase: p, tally: newTally()}
	for i := range tenants {
		t := &tenant{name: fmt.Sprint("tenant-", i+1), secret: rand.Text()}
		if err := s.enrol(ctx, t); err != nil {
			return nil, fmt.Errorf("set up %s: %w", t.name, err)
		}
		s.tenants = append(s.tenants, t)
		for j := range residentsEach {
			s.residents = append(s.residents, &resident{soak: s, tenant: t, budgeted: j == 0})
		}
	}
	s.upstream, err = startUpstream()
	return s, err
}

func (s *soak) enrol(ctx context.Context, t *tenant) error {
	key, err := s.operator.CreateKey(ctx, client.KeyRequest{Name: "soak", Tenant: t.name, Role: "admin"})
	if err != nil {
		return err
	}
	api := s.operator.WithKey(key.Key)
	t.keyID = key.ID
	t.api.Store(api)
	_, quotaErr := s.operator.SetQuota(ctx, t.name, client.Quota{RequestsPerSecond: 10_000, Calls: 1000, Sandboxes: 100})
	_, secretErr := api.PutSecret(ctx, "api", t.secret)
	_, policyErr := api.PutPolicy(ctx, "soak", []byte(policy))
	return cmp.Or(quotaErr, secretErr, policyErr)
}

func (s *soak) random() *mathrand.Rand {
	return mathrand.New(mathrand.NewPCG(s.seed, s.streams.Add(1)))
}

func (s *soak) name() string { return fmt.Sprint("n", s.names.Add(1)) }

// patience is how long an operation may take. Under faults it is short, or one would hold up all the load.
func (s *soak) patience() time.Duration {
	if s.faulty {
		return 20 * time.Second
	}
	return 2 * time.Minute
}

// pause is the time between a tenant's changes, or short runs.
func (s *soak) pause() time.Duration {
	if s.hasty {
		return 500 * time.Millisecond
	}
	return 5 * time.Second
}

// do makes and counts one operation. One that has begun is seen through.
func (s *soak) do(kind string, operation func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.patience())
	defer cancel()
	return s.tally.count(kind, operation(ctx))
}

// event is a planned change or a fault. Its error is the soak's own, or the cluster's failure to recover.
type event struct {
	name  string
	cause func(*soak, context.Context, *mathrand.Rand) error
}

func (s *soak) work(ctx context.Context, only *regexp.Regexp) error {
	loading, stopLoad := context.WithCancel(ctx)
	var load sync.WaitGroup
	for _, r := range s.residents {
		load.Go(func() { r.live(loading) })
	}
	load.Go(func() { s.visit(loading) })
	load.Go(func() {
		for rest(loading, time.Minute) {
			log.Printf("%s: %d operations", s.phase.name, s.tally.total())
		}
	})
	err := s.awaitService(ctx)
	if err == nil {
		err = s.disturb(ctx, only)
	}
	stopLoad()
	load.Wait()
	return errors.Join(err, s.clear(context.WithoutCancel(ctx)))
}

// disturb has the tenants change their sandboxes while the operator, or fate, changes the cluster.
func (s *soak) disturb(ctx context.Context, only *regexp.Regexp) error {
	events := operatorChanges
	if s.faulty {
		events = faults
	}
	disturbing, ctx := errgroup.WithContext(ctx)
	var wentRound atomic.Int64
	for list, pause := range map[*[]event]time.Duration{&tenantChanges: s.pause(), &events: 2 * s.pause()} {
		chosen := slices.DeleteFunc(slices.Clone(*list), func(e event) bool { return !only.MatchString(e.name) })
		random := s.random()
		disturbing.Go(func() error {
			for n := 0; rest(ctx, pause); n++ {
				if n == len(chosen) {
					wentRound.Add(1)
				}
				if len(chosen) == 0 || (wentRound.Load() == 2 && s.tally.total() >= s.phase.operations) {
					return nil
				}
				if err := s.bringAbout(ctx, chosen[n%len(chosen)], random); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return disturbing.Wait()
}

func (s *soak) bringAbout(ctx context.Context, e event, random *mathrand.Rand) error {
	fmt.Fprintln(s.events, time.Now().Format("15:04:05.000000"), "begins:", e.name)
	defer func() { fmt.Fprintln(s.events, time.Now().Format("15:04:05.000000"), "ends:", e.name) }()
	s.tally.note(e.name)
	if err := e.cause(s, ctx, random); err != nil {
		return fmt.Errorf("%s: %w", e.name, err)
	}
	return nil
}

// awaitService returns once every worker is ready, and every resident has answered afresh.
func (s *soak) awaitService(ctx context.Context) error {
	since := time.Now()
	return persist(ctx, 3*time.Minute, func(ctx context.Context) error {
		workers, err := s.operator.Workers(ctx)
		for _, w := range workers.Items {
			if w.State != "ready" {
				return fmt.Errorf("%s is still %s", w.Name, w.State)
			}
		}
		for _, r := range s.residents {
			if r.served.Load() < since.UnixNano() {
				return fmt.Errorf("a sandbox of %s still does not serve", r.tenant.name)
			}
		}
		return err
	})
}

// clear removes all sandboxes and snapshots, those too whose making was never acknowledged.
func (s *soak) clear(ctx context.Context) (err error) {
	for _, t := range s.tenants {
		api := t.api.Load()
		err = errors.Join(err, persist(ctx, 3*time.Minute, func(ctx context.Context) error {
			sandboxes, err := api.Sandboxes(ctx, "", client.Page{Limit: 1000})
			for _, sandbox := range sandboxes.Items {
				err = errors.Join(err, api.DeleteSandbox(ctx, sandbox.ID))
			}
			snapshots, listErr := api.Snapshots(ctx, "", client.Page{Limit: 1000})
			for _, snapshot := range snapshots.Items {
				err = errors.Join(err, api.DeleteSnapshot(ctx, snapshot.ID))
			}
			return errors.Join(err, listErr)
		}))
	}
	return err
}
