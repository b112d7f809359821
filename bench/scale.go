//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/lifecycle"
)

// scale compares one control plane among 10,000 sandboxes with one among 1,000. Their workers and Kubernetes are simulated.
func (b *bench) scale() (err error) {
	var crowds [2]*crowd
	for i, size := range []int{10_000, 1_000} {
		if crowds[i], err = b.newCrowd(size); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, crowds[i].close()) }()
	}
	label := func(work string) string {
		return fmt.Sprintf("%s, among 10,000 (simulated workers, %s)", work, crowds[0].database)
	}
	for _, row := range []struct {
		work string
		do   func(*crowd) error
	}{
		{"An execution from its pod's order to its deletion", (*crowd).execution}, {"Open and close a step", (*crowd).step},
		{"Renew a lease", (*crowd).renewal}, {"One pass of the sweep", (*crowd).sweep},
	} {
		times, err := takeTurns(5*b.rounds, timed(func() error { return row.do(crowds[0]) }), timed(func() error { return row.do(crowds[1]) }))
		if err != nil {
			return fmt.Errorf("%s: %w", row.work, err)
		}
		b.table.compare(label(row.work), times[0], "among 1,000", times[1], 1.5)
	}
	for _, row := range []struct {
		work           string
		callers, count int
		do             func(*crowd) error
	}{
		{"Executions", 16, 10, (*crowd).create}, {"Steps", 16, 40, (*crowd).step}, {"Renewals", 256, 400, (*crowd).renewal},
	} {
		var rates [2]float64
		for i, c := range crowds {
			if rates[i], err = c.rate(row.callers, row.count*b.rounds, row.do); err != nil {
				return fmt.Errorf("%s: %w", row.work, err)
			}
		}
		b.table.ratio(label(row.work+" a second"), fmt.Sprintf("%.0f", rates[0]), "among 1,000", fmt.Sprintf("%.0f", rates[1]), rates[0]/rates[1], 0)
	}
	return nil
}

// create finds no pod ready, so it pays for all of the ordering and joining of one.
func (c *crowd) create() error {
	sandbox, err := c.Sandboxes.Create(c.ctx, c.admin, lifecycle.Request{})
	if err != nil {
		return err
	}
	return c.Sandboxes.Delete(c.ctx, c.admin, sandbox.ID())
}

func (c *crowd) execution() error { return cmp.Or(c.create(), c.Intake.Pods.Tend(c.ctx)) }

func (c *crowd) step() error {
	step, err := c.Steps.Open(c.ctx, c.admin, c.served[c.turn.Add(1)%int64(len(c.served))], policy.Request{Step: "bench", TTLSeconds: 60})
	if err == nil {
		_, err = c.Steps.Close(c.ctx, c.admin, step.ID)
	}
	return err
}

func (c *crowd) renewal() error { return c.workers[c.turn.Add(1)%int64(len(c.workers))].Renew(c.ctx) }

func (c *crowd) sweep() error {
	c.SweepOnce()
	return nil
}

// rate includes the deletion of any pods that are left.
func (c *crowd) rate(callers, count int, do func(*crowd) error) (float64, error) {
	var (
		calling errgroup.Group
		begun   atomic.Int64
	)
	start := time.Now()
	for range callers {
		calling.Go(func() (err error) {
			for err == nil && begun.Add(1) <= int64(count) {
				err = do(c)
			}
			return err
		})
	}
	err := cmp.Or(calling.Wait(), c.Intake.Pods.Tend(c.ctx))
	return float64(count) / time.Since(start).Seconds(), err
}
