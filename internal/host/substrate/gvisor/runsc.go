//go:build linux

package gvisor

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"gvisor.dev/gvisor/runsc/cli/maincli"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// BecomeRunsc does not return if this process was started as runsc, by Boot or
// by runsc itself. That goes by its name, since runsc clears the environment.
func BecomeRunsc() {
	if !strings.HasPrefix(filepath.Base(os.Args[0]), "runsc") && os.Args[0] != "/proc/self/exe" {
		return
	}
	os.Args = amended(os.Args)
	maincli.Main()
}

// sizeFlagsFile has flags for the kernel process, which runsc would derive only from control groups that it made itself.
const sizeFlagsFile = "/tmp/size-flags"

// amended adds the flags that runsc has no way to be told to give its own children.
func amended(args []string) []string {
	subcommand := slices.Index(args, map[string]string{"runsc-gofer": "gofer", "runsc-sandbox": "boot"}[args[0]])
	if subcommand < 0 {
		return args
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--sync-userns-fd") }) {
		// Without root they would switch to the agent's user, root, who is not mapped.
		args = slices.Insert(args, subcommand+1, fmt.Sprint("--uid=", layout.UserID), fmt.Sprint("--gid=", layout.UserID))
	}
	if size, err := os.ReadFile(sizeFlagsFile); err == nil && args[subcommand] == "boot" {
		args = slices.Insert(args, len(args)-1, strings.Fields(string(size))...)
	}
	return args
}

// showLimits makes the guest report its own memory and processors, by which programs size themselves.
func showLimits(limits *pb.Limits) error {
	// With fewer than two, gVisor's own threads starve each other.
	cpus := min(max(int(math.Ceil(limits.GetCpus())), 2), runtime.NumCPU())
	return os.WriteFile(sizeFlagsFile, fmt.Appendf(nil, "--total-memory=%d --cpu-num=%d", limits.GetMemoryBytes(), cpus), 0o644)
}
