package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/writ-sandbox/writ/client"
)

type limitFlags struct {
	limits          client.Limits
	lifetimeSeconds int
}

func (l *limitFlags) register(flags *pflag.FlagSet, defaultLifetime string) {
	flags.Var(flagValue(&l.limits.CPUs, "N", parseCPUs), "cpus", "processors that the sandbox may use (default 2)")
	flags.Var(flagValue(&l.limits.MemoryMB, "SIZE", parseMegabytes), "memory", "its memory (default 2G)")
	flags.Var(flagValue(&l.limits.Processes, "N", parseCount), "processes", "its processes (default 1024)")
	flags.Var(flagValue(&l.limits.DiskMB, "SIZE", parseMegabytes), "disk", "its disk (default 4G)")
	flags.Var(flagValue(&l.lifetimeSeconds, "DURATION", parseSeconds), "lifetime", "when it ends (default "+defaultLifetime+")")
}

// warnUnenforced says in one line which limits will not hold, and by its flag if the user asked for it.
func (a *app) warnUnenforced(unenforced []string, asked client.Limits) {
	if a.jsonLog != nil && len(unenforced) > 0 {
		a.jsonLog.Warn("some limits are not enforced, for want of a control group", "limits", unenforced)
		return
	}
	var flags []string
	if asked.CPUs != 0 && slices.Contains(unenforced, "cpu") {
		flags = append(flags, "--cpus")
	}
	if asked.MemoryMB != 0 && slices.Contains(unenforced, "memory") {
		flags = append(flags, "--memory")
	}
	switch names := strings.Join(unenforced, " or "); {
	case flags != nil:
		a.notes.Linef("writ: %s cannot be enforced: with no delegated cgroup there is no %s limit (see writ doctor)", strings.Join(flags, " and "), names)
	case names != "":
		a.notes.Linef("writ: no %s limit is enforced (see writ doctor)", names)
	}
}
