//go:build linux

// Command bench measures Writ beside its peers in one run, and prints the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/testbed"
)

// bench is what every measurement uses.
type bench struct {
	ctx    context.Context
	server *testbed.Server
	// tools has what bench/install has put there.
	dir, tools string
	rounds     int
	table      table
}

func main() {
	bin := flag.String("bin", "bin", "the directory of Writ's programs")
	tools := flag.String("tools", ".tools", "where bench/install has put the peers")
	rounds := flag.Int("rounds", 24, "samples of each slow operation; quick ones get ten times as many")
	only := flag.String("only", "", "take only these measurements, named with commas between them")
	flag.Parse()
	if err := run(*bin, *tools, *only, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(bin, tools, only string, rounds int) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("runc and bare runsc need root")
	}
	if tools, err = filepath.Abs(tools); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "writ-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{ctx: context.Background(), server: testbed.NewServer(bin, filepath.Join(dir, "data"), fmt.Sprint("--pool=", poolSize)), dir: dir, tools: tools, rounds: rounds}
	if err := b.server.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Stop()) }()
	bare, runc := peer{filepath.Join(tools, "runsc"), dir, []string{"--network=none", "--ignore-cgroups"}}, peer{"runc", dir, nil}
	for _, measurement := range []struct {
		name string
		take func() error
	}{
		{"warm", func() error { return b.warmStart(runc) }},
		{"cold", func() error { return b.coldStart(bare) }},
		{"burst", func() error { return b.burst(bare) }},
		{"step", func() error { return b.step(bare) }},
		{"run", b.wholeRun}, {"gateway", b.gateway}, {"work", b.work},
		{"fork", func() error { return b.fork(bare) }},
		{"pause", func() error { return b.pause(bare, 0) }},
		{"pause-large", func() error { return b.pause(bare, 512) }},
		{"e2b", func() error { return b.throughE2B(e2bSandbox.command) }},
		{"transfer", func() error { return b.throughE2B(e2bSandbox.transfer) }},
		{"page", b.pageLoad}, {"image", b.imageSize}, {"move", b.move}, {"grants", b.grantChecks}, {"idle", b.idle},
		{"eval", b.eval}, {"eval-memory", b.evalMemory},
		{"robot", b.robot}, {"revocation", b.revocation}, {"decision", b.decision}, {"verification", b.verification}, {"click", b.click}, {"scale", b.scale},
	} {
		if only != "" && !slices.Contains(strings.Split(only, ","), measurement.name) {
			continue
		}
		log.Print(measurement.name)
		failure := b.awaitPool()
		if failure == nil {
			failure = measurement.take()
		}
		// The other figures are still worth having.
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", measurement.name, failure))
		}
	}
	fmt.Printf("%s/%s, %d processors. Times are medians, with p99 in brackets.\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	return errors.Join(err, b.table.print(os.Stdout))
}

// withServer calls use with a new server beside the usual one.
func (b *bench) withServer(use func(*bench) error, args ...string) error {
	dir, err := os.MkdirTemp(b.dir, "server")
	other := &bench{ctx: b.ctx, server: testbed.NewServer(b.server.Bin, dir, args...)}
	if err == nil {
		err = other.server.Start()
	}
	if err != nil {
		return err
	}
	return errors.Join(use(other), other.server.Stop())
}

func await(what string, holds func() bool) error {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited a minute for %s", what)
		}
	}
	return nil
}
