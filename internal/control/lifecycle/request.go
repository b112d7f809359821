package lifecycle

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// BaseTemplate is the machine's own programs.
const BaseTemplate = "base"

// DefaultDiskMB is how much a sandbox may write unless it asks for more.
const DefaultDiskMB = 4096

// A sandbox's lifetime.
const (
	DefaultLifetime  = time.Hour
	MaxAgentLifetime = 24 * time.Hour
	MaxLifetime      = 30 * 24 * time.Hour
)

// DefaultLimits returns those of a sandbox that asks for none.
func DefaultLimits() store.Limits { return defaultLimits }

var (
	defaultLimits = store.Limits{CPUs: 2, MemoryMB: 2048, Processes: 1024, DiskMB: DefaultDiskMB}
	leastLimits   = store.Limits{CPUs: 0.1, MemoryMB: 64, Processes: 32, DiskMB: 16}
	adminLimits   = store.Limits{CPUs: 256, MemoryMB: 1 << 20, Processes: 32768, DiskMB: 16 << 20}
)

// Request asks for a sandbox in a run, or in a new run under a policy. Zero values get defaults.
type Request struct {
	Run, Policy, Template, Worker string
	Limits                        store.Limits
	LifetimeSeconds               int64
	// Snapshot is what it starts from, with its memory unless FromFiles is set.
	Snapshot  string
	FromFiles bool
	// NewRun keeps it out of the snapshot's run, where it would go if neither a run nor a policy is named.
	NewRun bool
	// IdleSeconds is zero unless it is to pause when idle.
	IdleSeconds    int64
	ResumeOnDemand bool
	// Timeout, unless it is zero, ends or pauses it before its lifetime does.
	Timeout  time.Duration
	Settings store.Settings
}

// inherit takes what the request leaves out from its snapshot.
func (r *Request) inherit(from store.Snapshot) error {
	if r.Run == "" && r.Policy == "" && !r.NewRun {
		r.Run = from.Run
	}
	if r.Template != "" && r.Template != from.Template {
		return fault.New(fault.Invalid, "a snapshot keeps its template, which is %q", from.Template)
	}
	r.Template, r.Settings.Root, r.Limits = from.Template, from.Settings.Root, r.Limits.Or(from.Limits)
	if r.FromFiles = r.FromFiles || from.Settings.FilesOnly; r.Run == from.Run {
		// Whoever may use the run must not shed its sandbox's cut this way.
		if own, kept := &r.Settings.Egress, from.Settings.Egress; reflect.ValueOf(*own).IsZero() {
			*own = kept
		} else if !reflect.ValueOf(kept).IsZero() && !reflect.DeepEqual(*own, kept) {
			return fault.New(fault.Forbidden, "within its run, a snapshot keeps its network settings")
		}
		if r.Settings.Volumes = from.Settings.Volumes; r.Settings.Hidden == nil {
			r.Settings.Hidden = from.Settings.Hidden
		}
	}
	if !r.FromFiles && !slices.Equal(r.Settings.Volumes, from.Settings.Volumes) {
		return fault.New(fault.SnapshotIncompatible, "a snapshot's memory keeps its volumes; to change them, start from its files, with from_files")
	}
	if !r.FromFiles && r.Limits != from.Limits {
		return fault.New(fault.SnapshotIncompatible, "a snapshot's memory keeps its limits; to change them, start from its files, with from_files")
	}
	return nil
}

// complete fills in defaults. A key that an agent may hold can ask for less than those or its template's, but not for more.
func (r *Request) complete(caller access.Caller) error {
	given := r.Settings.Root.Limits
	mostLimits, longest := store.Limits{
		CPUs: max(defaultLimits.CPUs, given.CPUs), MemoryMB: max(defaultLimits.MemoryMB, given.MemoryMB),
		Processes: max(defaultLimits.Processes, given.Processes), DiskMB: max(defaultLimits.DiskMB, given.DiskMB),
	}, MaxAgentLifetime
	if caller.Role == access.Admin {
		mostLimits, longest = adminLimits, MaxLifetime
	}
	r.Template = cmp.Or(r.Template, BaseTemplate)
	switch {
	case r.Run != "" && r.Policy != "":
		return fault.New(fault.Invalid, "name a run or a policy, not both")
	case r.FromFiles && r.Snapshot == "":
		return fault.New(fault.Invalid, "from_files needs a snapshot")
	case r.IdleSeconds > int64(MaxLifetime.Seconds()):
		return fault.New(fault.Invalid, "idle_seconds is longer than any lifetime")

	}
	return cmp.Or(
		within("limits.cpus", &r.Limits.CPUs, defaultLimits.CPUs, leastLimits.CPUs, mostLimits.CPUs),
		within("limits.memory_mb", &r.Limits.MemoryMB, defaultLimits.MemoryMB, leastLimits.MemoryMB, mostLimits.MemoryMB),
		within("limits.processes", &r.Limits.Processes, defaultLimits.Processes, leastLimits.Processes, mostLimits.Processes),
		within("limits.disk_mb", &r.Limits.DiskMB, defaultLimits.DiskMB, leastLimits.DiskMB, mostLimits.DiskMB),
		within("lifetime_seconds", &r.LifetimeSeconds, int64(DefaultLifetime.Seconds()), 1, int64(longest.Seconds())),
	)
}

func within[T int64 | float64](field string, value *T, fallback, least, most T) error {
	if *value = cmp.Or(*value, fallback); *value >= least && *value <= most {
		return nil
	}
	return fault.New(fault.Invalid, "%s must be from %v to %v for this key", field, least, most)
}

func wireLimits(l store.Limits) *pb.Limits {
	return &pb.Limits{Cpus: l.CPUs, MemoryBytes: l.MemoryMB << 20, Processes: l.Processes, DiskBytes: l.DiskMB << 20}
}
