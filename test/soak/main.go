//go:build linux

// Command soak keeps a cluster under mixed load, first through planned changes and then through faults, and
// checks every reply, the ledgers and what is left behind. test/soak/run starts it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

type options struct {
	dir, postgres, logs string
	seed                uint64
	only                *regexp.Regexp
	hasty               bool
}

// phase is one cluster's life.
type phase struct {
	name string
	// operations is the least that it does. It also goes on until each of its events has happened.
	operations int64
	faulty     bool
}

func main() {
	var o options
	flag.StringVar(&o.dir, "dir", "", "an empty directory, but for the programs in bin")
	flag.StringVar(&o.postgres, "postgres", "", "the directory of PostgreSQL's programs")
	flag.StringVar(&o.logs, "logs", "", "a directory to keep the processes' logs in")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the operations and the victims, though not their timing")
	flag.BoolVar(&o.hasty, "hasty", false, "pause less between changes, and allow for idle connections at the end rather than wait for them to close")
	planned := flag.Int64("planned", 1_000_000, "operations under planned change; 0 leaves that out")
	faulty := flag.Int64("faults", 100_000, "operations under faults; 0 leaves that out")
	only := flag.String("only", "", "a pattern for the names of the changes and faults to bring about")
	limit := flag.Duration("limit", 4*time.Hour, "fail after this long")
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, *limit)
	var err error
	if o.only, err = regexp.Compile(*only); err == nil {
		err = furnish(filepath.Join(o.dir, "bin", "probe"))
	}
	if err == nil {
		err = errors.Join(phase{"planned", *planned, false}.run(ctx, o), phase{"faults", *faulty, true}.run(ctx, o))
	}
	cancel()
	if stop(); err != nil {
		log.Fatal("FAILED: ", err)
	}
}

func (p phase) run(ctx context.Context, o options) error {
	if p.operations == 0 {
		return nil
	}
	c, err := startCluster(o, p)
	defer c.stop()
	if err != nil {
		return err
	}
	before, err := c.firstFootprint(ctx)
	if err != nil {
		return err
	}
	s, err := newSoak(ctx, c, p)
	if err != nil {
		return err
	}
	defer s.upstream.Close()
	began := time.Now()
	err = s.work(ctx, o.only)
	fmt.Printf("\n## %s: %d operations in %s\n\n", p.name, s.tally.total(), time.Since(began).Round(time.Second))
	s.tally.print()
	if ctx.Err() == nil {
		err = errors.Join(err, s.audit(ctx), c.awaitFootprint(ctx, before))
	}
	if err = errors.Join(err, s.tally.verdict(p.faulty)); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }

// rest reports whether ctx has outlasted a while.
func rest(ctx context.Context, while time.Duration) bool {
	select {
	case <-time.After(while):
		return true
	case <-ctx.Done():
		return false
	}
}

// persist tries until it succeeds, and otherwise gives the last error.
func persist(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if err := try(ctx); err == nil || !rest(ctx, 200*time.Millisecond) {
			return err
		}
	}
}
