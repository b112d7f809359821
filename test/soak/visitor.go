//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/writ-sandbox/writ/client"
)

// visit makes one short run after another.
func (s *soak) visit(ctx context.Context) {
	for random := s.random(); rest(ctx, s.pause()); {
		_ = s.overspend(pick(random, s.tenants), random.IntN(4) == 0) // each operation is counted
	}
}

// overspend has two steps at once, in one sandbox or in it and its fork, try for more requests than their run has. It then revokes the run.
func (s *soak) overspend(t *tenant, forked bool) error {
	const budget, tries = 40, 30
	b, err := s.open(t, new(int64(budget)))
	if err != nil {
		return err
	}
	other := b
	if forked {
		other, err = b.fork()
	}
	if err == nil {
		var (
			spending sync.WaitGroup
			passed   [2]int64
			failures [2]error
		)
		for i, spender := range []*box{b, other} {
			spending.Go(func() { passed[i], failures[i] = spender.callInStep(s.name(), tries) })
		}
		spending.Wait()
		if total := passed[0] + passed[1]; cmp.Or(failures[:]...) == nil && total < budget {
			_ = s.tally.count("use up a budget", errors.New("less than the budget got through"))
		}
	}
	err = s.do("revoke a run", func(ctx context.Context) error {
		_, err := b.api().RevokeRun(ctx, b.account.run)
		return err
	})
	if err == nil {
		b.account.note(func() { b.account.revoked = true })
		err = b.refuses("a command in a revoked run", func(ctx context.Context) error {
			_, err := b.exec(ctx, client.StepChoice{}, "true")
			return err
		}, "run_revoked")
	}
	return cmp.Or(b.delete(), err)
}
