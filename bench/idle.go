//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/testbed"
)

const (
	idleSandboxes = 20
	idleSettling  = 10 * time.Second
	idleWindow    = 30 * time.Second
)

// idle counts the server too, shared among the sandboxes, each of which has run one command.
func (b *bench) idle() error {
	var sandboxes []string
	for range idleSandboxes {
		sandbox, err := b.create("default")
		if err == nil {
			sandboxes = append(sandboxes, sandbox)
			err = b.runTrue(sandbox, "")
		}
		if err != nil {
			return err
		}
	}
	time.Sleep(idleSettling)
	processes := testbed.Family(b.server.PID())
	before := processorTime(processes)
	time.Sleep(idleWindow)
	busy := processorTime(processes) - before
	work := fmt.Sprintf("of each of %d idle sandboxes", idleSandboxes)
	b.table.limit("Memory (PSS) "+work, proportionalBytes(processes)/1e6/idleSandboxes, 30, " MB")
	b.table.limit("CPU "+work, 100*busy.Seconds()/idleWindow.Seconds()/idleSandboxes, 0.1, "% of a core")
	var err error
	for _, sandbox := range sandboxes {
		err = errors.Join(err, b.server.Admin.DeleteSandbox(b.ctx, sandbox))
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
