//go:build linux

// Package cgroup holds all of a sandbox's processes, its host included, to its CPU and memory limits.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	mountPoint = "/sys/fs/cgroup"
	cpuPeriod  = 100_000 // microseconds
	// overhead is allowed on top of the guest's memory, for its kernel and its gateway.
	overhead = 96 << 20
)

var controllers = []string{"cpu", "memory"}

// Parents are where this process may make control groups.
type Parents struct {
	unified bool
	// dirs are by controller.
	dirs map[string]string
}

// Discover finds the control groups that this process may divide.
func Discover() Parents {
	parents := Parents{dirs: map[string]string{}}
	membership, _ := os.ReadFile("/proc/self/cgroup") // without it there are none
	var status unix.Statfs_t
	parents.unified = unix.Statfs(mountPoint, &status) == nil && status.Type == unix.CGROUP2_SUPER_MAGIC
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if parents.unified && fields[1] == "" {
			parents.dirs = discoverUnified(filepath.Join(mountPoint, fields[2]))
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			if dir := filepath.Join(mountPoint, controller, fields[2]); slices.Contains(controllers, controller) && writable(dir) {
				parents.dirs[controller] = dir
			}
		}
	}
	return parents
}

// discoverUnified finds the nearest group that hands controllers to its children.
// One that has processes cannot, so a process alone in a delegated group first steps down a level.
func discoverUnified(own string) map[string]string {
	// systemd cannot start a service again in a group that is still divided, so a service's sandboxes go beside it if they may.
	if beside := nearestOffer(filepath.Dir(own)); strings.HasSuffix(own, ".service") && len(beside) == len(controllers) {
		return beside
	}
	if members := read(own, "cgroup.procs"); writable(own) && slices.Equal(members, []string{strconv.Itoa(os.Getpid())}) {
		leaf := filepath.Join(own, "writ-worker")
		if os.MkdirAll(leaf, 0o755) == nil && join(leaf, os.Getpid()) == nil {
			for _, controller := range controllers {
				_ = write(own, "cgroup.subtree_control", "+"+controller) // it may not have been delegated
			}
		}
	}
	return nearestOffer(own)
}

func nearestOffer(from string) map[string]string {
	best := map[string]string{}
	for dir := from; strings.HasPrefix(dir, mountPoint) && writable(dir); dir = filepath.Dir(dir) {
		offered := map[string]string{}
		for _, controller := range read(dir, "cgroup.subtree_control") {
			if slices.Contains(controllers, controller) {
				offered[controller] = dir
			}
		}
		if len(offered) > len(best) {
			best = offered
		}
	}
	return best
}

// Unenforced names the limits that cannot be enforced here.
func (p Parents) Unenforced() []string {
	return slices.DeleteFunc(slices.Clone(controllers), func(controller string) bool { return p.dirs[controller] != "" })
}

// Paths lists the directories that Confine makes for a name.
func (p Parents) Paths(name string) []string {
	var paths []string
	for _, dir := range slices.Compact(slices.Sorted(maps.Values(p.dirs))) {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// Confine puts a process, which has no children yet, in new groups with the given limits.
func (p Parents) Confine(name string, pid int, limits *pb.Limits) error {
	for _, path := range p.Paths(name) {
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
	}
	for controller, parent := range p.dirs {
		for _, s := range p.settings(controller, limits) {
			if err := write(filepath.Join(parent, name), s.file, s.value); err != nil && (!s.optional || !errors.Is(err, fs.ErrNotExist)) {
				return err
			}
		}
	}
	for _, path := range p.Paths(name) {
		if err := join(path, pid); err != nil {
			return err
		}
	}
	return nil
}

type setting struct {
	file, value string
	// optional files exist only where the kernel accounts for swap.
	optional bool
}

func (p Parents) settings(controller string, limits *pb.Limits) []setting {
	quota, memory := fmt.Sprint(int64(limits.GetCpus()*cpuPeriod)), fmt.Sprint(limits.GetMemoryBytes()+overhead)
	switch {
	case controller == "cpu" && p.unified:
		return []setting{{"cpu.max", fmt.Sprint(quota, " ", cpuPeriod), false}}
	case controller == "cpu":
		return []setting{{"cpu.cfs_period_us", fmt.Sprint(cpuPeriod), false}, {"cpu.cfs_quota_us", quota, false}}
	case p.unified:
		return []setting{{"memory.max", memory, false}, {"memory.oom.group", "1", false}, {"memory.swap.max", "0", true}}
	}
	return []setting{{"memory.limit_in_bytes", memory, false}, {"memory.memsw.limit_in_bytes", memory, true}}
}

// RanOutOfMemory reports whether the kernel has killed a process of the groups for their memory limit.
func RanOutOfMemory(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		counters := append(read(path, "memory.events"), read(path, "memory.oom_control")...)
		at := slices.Index(counters, "oom_kill")
		return at >= 0 && at+1 < len(counters) && counters[at+1] != "0"
	})
}

// Remove removes groups whose processes have ended.
func Remove(paths []string) error {
	var failures error
	for _, path := range paths {
		err := os.Remove(path)
		// The kernel lets go of a group a moment after its last process has been collected.
		for pause := time.Millisecond; errors.Is(err, unix.EBUSY) && pause < time.Second; pause *= 2 {
			time.Sleep(pause)
			err = os.Remove(path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func join(dir string, pid int) error { return write(dir, "cgroup.procs", strconv.Itoa(pid)) }

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

func read(dir, file string) []string {
	content, _ := os.ReadFile(filepath.Join(dir, file)) // a missing file offers nothing
	return strings.Fields(string(content))
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
