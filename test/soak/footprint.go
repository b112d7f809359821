//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/writ-sandbox/writ/internal/testbed"
)

// The things that are counted.
const (
	memoryMB    = "memory (MB)"
	descriptors = "descriptors"
	goroutines  = "goroutines"
	diskKB      = "disk (kB)"
	processes   = "processes"
)

// slack is what may stay: caches that a first use fills, idle connections to the database, and the names of executions that have just ended.
var slack = map[string]int64{memoryMB: 24, descriptors: 12, goroutines: 12, diskKB: 256, processes: 0}

// idleConnections is the slack for those between the processes, if they are not given the time to close.
var idleConnections = map[string]int64{descriptors: 80, goroutines: 160, memoryMB: 24}

type measure struct{ of, what string }

// footprint is what a cluster with no sandboxes holds. The database is left out, since ledgers are meant to grow.
type footprint map[measure]int64

func (c *cluster) measure() footprint {
	f := footprint{{"snapshots", diskKB}: diskUse(c.snapshots())}
	for _, m := range c.members() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID()))
		_, after, _ := strings.Cut(string(status), "RssAnon:")
		kilobytes, _, _ := strings.Cut(strings.TrimSpace(after), " ")
		resident, _ := strconv.ParseInt(kilobytes, 10, 64) // a process that has died is found by its dump
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.PID()))
		f[measure{m.name, memoryMB}], f[measure{m.name, descriptors}], f[measure{m.name, diskKB}] = resident>>10, int64(len(open)), diskUse(m.Dir)
	}
	f[measure{"all but the database", processes}] = int64(len(testbed.Family(1)) - len(testbed.Family(c.database.server.Process.Pid)))
	return f
}

func diskUse(dir string) (kilobytes int64) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		var status syscall.Stat_t
		if syscall.Lstat(name, &status) == nil {
			kilobytes += status.Blocks / 2
		}
		return nil
	})
	return kilobytes
}

// countGoroutines ends each process with the signal that makes Go list them.
func (c *cluster) countGoroutines(f footprint) error {
	for _, m := range slices.Backward(c.members()) {
		earlier, err := m.Log.Stat()
		if err != nil {
			return err
		}
		m.down(syscall.SIGQUIT)
		logged, err := os.ReadFile(m.Log.Name())
		count := bytes.Count(logged[min(earlier.Size(), int64(len(logged))):], []byte("\ngoroutine "))
		if f[measure{m.name, goroutines}] = int64(count); err != nil || count == 0 {
			return errors.Join(fmt.Errorf("%s had stopped", m.name), err)
		}
	}
	return nil
}

func (c *cluster) awaitPools(ctx context.Context) error {
	return persist(ctx, time.Minute, func(context.Context) error {
		for _, w := range c.workers {
			if ready, booting := w.Pool(); len(ready) == 0 || len(booting) > 0 {
				return fmt.Errorf("the pool of %s has not filled", w.name)
			}
		}
		return nil
	})
}

func (c *cluster) firstFootprint(ctx context.Context) (footprint, error) {
	if err := c.awaitPools(ctx); err != nil {
		return nil, err
	}
	rest(ctx, time.Second)
	f := c.measure()
	err := c.countGoroutines(f)
	for _, m := range c.members() {
		err = errors.Join(err, m.up())
	}
	return f, err
}

func (c *cluster) compare(first, last footprint) (err error) {
	for m, now := range last {
		most := first[m] + slack[m.what]
		if c.hasty {
			most += idleConnections[m.what]
		}
		if now > most {
			err = errors.Join(err, fmt.Errorf("%s: %s went from %d to %d", m.of, m.what, first[m], now))
		}
	}
	return err
}

// awaitFootprint leaves time for idle connections to time out, and for Go to give memory back.
func (c *cluster) awaitFootprint(ctx context.Context, first footprint) error {
	c.balancer.transport.CloseIdleConnections()
	began := time.Now()
	var last footprint
	_ = persist(ctx, 8*time.Minute, func(ctx context.Context) error {
		rest(ctx, time.Second)
		last = c.measure()
		return c.compare(first, last)
	}) // it is compared again below
	err := c.countGoroutines(last)
	fmt.Printf("\n| Of | What | At the start | After %s at rest |\n|---|---|---|---|\n", time.Since(began).Round(time.Second))
	for _, m := range slices.SortedFunc(maps.Keys(last), func(a, b measure) int { return strings.Compare(a.what+a.of, b.what+b.of) }) {
		fmt.Printf("| %s | %s | %d | %d |\n", m.of, m.what, first[m], last[m])
	}
	return errors.Join(err, c.compare(first, last))
}
