//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// poolSize is the default.
	poolSize  = 4
	burstSize = 50
)

// firstResult leaves its sandbox running.
func (b *bench) firstResult() (sandbox string, took time.Duration, err error) {
	start := time.Now()
	if sandbox, err = b.create("default"); err == nil {
		err = b.runTrue(sandbox, "")
	}
	return sandbox, time.Since(start), err
}

func (b *bench) firstResultOnce() (time.Duration, error) {
	sandbox, took, err := b.firstResult()
	return took, errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox))
}

// awaitPool keeps the pool's refill out of what is timed next.
func (b *bench) awaitPool() error {
	return await("the pool to fill", func() bool {
		ready, _ := b.server.Pool()
		return len(ready) == poolSize
	})
}

func (b *bench) warmStart(runc peer) error {
	runcRun, err := runc.runTrue()
	if err != nil {
		return err
	}
	times, err := takeTurns(b.rounds, b.firstResultOnce, timed(b.awaitPool), runcRun)
	if err == nil {
		b.table.compare("Create to first result, from the pool", times[0], "`runc run`", times[2], 1)
	}
	return err
}

func (b *bench) coldStart(runsc peer) error {
	runscRun, err := runsc.runTrue()
	if err != nil {
		return err
	}
	return b.withServer(func(cold *bench) error {
		times, err := takeTurns(b.rounds, cold.firstResultOnce, runscRun)
		if err == nil {
			b.table.compare("Create to first result, cold", times[0], "`runsc run`", times[1], 1.3)
		}
		return err
	}, "--pool", "0")
}

// burst has one round, in which all start at once and the pool is drained.
func (b *bench) burst(runsc peer) error {
	runscRun, err := runsc.runTrue()
	if err != nil {
		return err
	}
	sandboxes := make([]string, burstSize)
	ours, err := atOnce(func(i int) (took time.Duration, err error) {
		sandboxes[i], took, err = b.firstResult()
		return took, err
	})
	if err = errors.Join(err, b.deleteAll(sandboxes), b.awaitPool()); err != nil {
		return err
	}
	theirs, err := atOnce(func(int) (time.Duration, error) { return runscRun() })
	b.table.compare(fmt.Sprintf("Create to first result, each of %d at once", burstSize), ours, "as many `runsc run`", theirs, 0)
	return err
}

func atOnce(operate func(i int) (time.Duration, error)) (samples, error) {
	times := make(samples, burstSize)
	var all errgroup.Group
	for i := range times {
		all.Go(func() (err error) {
			times[i], err = operate(i)
			return err
		})
	}
	return times, all.Wait()
}
