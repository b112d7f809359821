//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/testbed"
)

const (
	idleSandboxes = 200
	fullLedger    = 1_000_000
	idleSettling  = 10 * time.Second
	idleWindow    = 30 * time.Second
)

// idle counts the server and its pool too, shared among the sandboxes, each of which has run one command.
func (b *bench) idle() (err error) {
	sandboxes := make([]string, idleSandboxes)
	var creating errgroup.Group
	creating.SetLimit(runtime.NumCPU())
	for i := range sandboxes {
		creating.Go(func() (err error) {
			sandboxes[i], _, err = b.firstResult()
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.deleteAll(sandboxes)) }()
	time.Sleep(idleSettling)
	processes := testbed.Family(b.server.PID())
	before := processorTime(processes)
	time.Sleep(idleWindow)
	busy := processorTime(processes) - before
	b.table.limit(fmt.Sprintf("Memory (PSS) of each of %d idle sandboxes", idleSandboxes), proportionalBytes(processes)/1e6/idleSandboxes, 25, " MB")
	b.table.limit("CPU of those together", 100*busy.Seconds()/idleWindow.Seconds(), 10, "% of a core")
	return b.crowdedStep(sandboxes[0])
}

func (b *bench) crowdedStep(sandbox string) error {
	if err := b.fillLedger(sandbox); err != nil {
		return err
	}
	return b.withServer(func(empty *bench) error {
		alone, err := empty.create("default")
		if err != nil {
			return err
		}
		times, err := takeTurns(10*b.rounds, settled(b.wholeStep(sandbox)), settled(empty.wholeStep(alone)))
		if err == nil {
			b.table.compare("A step among those, after a million entries in its ledger", times[0], "a step on an empty server", times[1], 1.2)
		}
		return err
	}, "--pool", "0")
}

// fillLedger appends uses to a sandbox's chain directly, since its gateway would take minutes over so many.
func (b *bench) fillLedger(id string) error {
	sandbox, sandboxErr := b.server.Admin.Sandbox(b.ctx, id)
	db, err := store.Open(b.ctx, filepath.Join(b.server.Dir, "writ.db"))
	if err = cmp.Or(sandboxErr, err); err != nil {
		return err
	}
	defer db.Close()
	use := ledger.Entry{Kind: ledger.Use, Sandbox: id, Action: ledger.Action{Protocol: "http", Method: "GET", Host: "api.test", Port: 443, Path: "/"}}
	batch := slices.Repeat([]ledger.Entry{use}, 10_000)
	for done := 0; done < fullLedger && err == nil; done += len(batch) {
		err = db.Write(b.ctx, func(tx store.Tx) error { return tx.Append(b.ctx, sandbox.Run, batch...) })
		// The server has a lease to renew.
		time.Sleep(110 * time.Millisecond)
	}
	return err
}

// processorTime adds up the threads' run times, which are finer than the ticks in /proc/PID/stat.
func processorTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, name := range threads {
			total += time.Duration(numberAfter(name, ""))
		}
	}
	return total
}

func proportionalBytes(pids []int) (total float64) {
	for i, pid := range pids {
		if !slices.ContainsFunc(pids[:i], func(earlier int) bool { return shareMemory(pid, earlier) }) {
			total += 1024 * numberAfter(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "\nPss:")
		}
	}
	return total
}

// shareMemory finds gVisor's stub processes that have one address space, all of which each of them reports.
func shareMemory(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM)
	return errno == 0 && order == 0
}

func numberAfter(file, label string) float64 {
	content, _ := os.ReadFile(file) // a process that has ended uses nothing
	_, rest, _ := strings.Cut(string(content), label)
	for field := range strings.FieldsSeq(rest) {
		number, _ := strconv.ParseFloat(field, 64)
		return number
	}
	return 0
}
