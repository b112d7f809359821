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
	"sync"
	_ "unsafe" // for go:linkname

	"gvisor.dev/gvisor/runsc/cli/maincli"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// latencyMonitoring starts a goroutine that polls every 400 µs, which costs an idle sandbox 3% of a core.
//
//go:linkname latencyMonitoring gvisor.dev/gvisor/pkg/sentry/platform/systrap.latencyMonitoring
var latencyMonitoring sync.Once

// BecomeRunsc does not return if this process was started as runsc, by Boot or
// by runsc itself. That goes by its name, since runsc clears the environment.
func BecomeRunsc() {
	if !strings.HasPrefix(filepath.Base(os.Args[0]), "runsc") && os.Args[0] != "/proc/self/exe" {
		return
	}
	latencyMonitoring.Do(func() {})
	if size, err := os.ReadFile(sizeFlagsFile); err == nil && os.Args[0] == "runsc-sandbox" {
		containerID := len(os.Args) - 1
		os.Args = slices.Insert(os.Args, containerID, strings.Fields(string(size))...)
	}
	maincli.Main()
}

// sizeFlagsFile has flags for the kernel process, which runsc would derive only from control groups that it made itself.
const sizeFlagsFile = "/tmp/size-flags"

// showLimits makes the guest report its own memory and processors, by which programs size themselves.
func showLimits(limits *pb.Limits) error {
	// With fewer than two, gVisor's own threads starve each other.
	cpus := min(max(int(math.Ceil(limits.GetCpus())), 2), runtime.NumCPU())
	return os.WriteFile(sizeFlagsFile, fmt.Appendf(nil, "--total-memory=%d --cpu-num=%d", limits.GetMemoryBytes(), cpus), 0o644)
}
