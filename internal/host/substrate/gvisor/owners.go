//go:build linux

package gvisor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// mapOwners makes the owner of the machine's mounted files the guest's user,
// so that it can change them and what it makes belongs to that owner.
func mapOwners(config *specs.Spec, mounts []*pb.Mount) error {
	linux := config.Linux
	if rootless() {
		// The worker has mapped its own user to the guest's already.
		linux.UIDMappings = []specs.LinuxIDMapping{{ContainerID: layout.UserID, HostID: layout.UserID, Size: 1}}
		linux.GIDMappings = linux.UIDMappings
	} else {
		if len(mounts) == 0 {
			return nil
		}
		var owner unix.Stat_t
		deciding := mounts[max(slices.IndexFunc(mounts, (*pb.Mount).GetWritable), 0)]
		if err := unix.Stat(deciding.GetSource(), &owner); err != nil {
			return err
		}
		linux.UIDMappings, linux.GIDMappings = swapped(owner.Uid, layout.UserID), swapped(owner.Gid, layout.UserID)
	}
	linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	return nil
}

// swapped maps a and b to each other, and every other ID to itself.
func swapped(a, b uint32) []specs.LinuxIDMapping {
	low, high := min(a, b), max(a, b)
	mappings := []specs.LinuxIDMapping{
		{ContainerID: 0, HostID: 0, Size: low},
		{ContainerID: low, HostID: high, Size: 1},
		{ContainerID: high + 1, HostID: high + 1, Size: math.MaxUint32 - high - 1},
	}
	if low != high {
		mappings = append(mappings,
			specs.LinuxIDMapping{ContainerID: high, HostID: low, Size: 1},
			specs.LinuxIDMapping{ContainerID: low + 1, HostID: low + 1, Size: high - low - 1})
	}
	return slices.DeleteFunc(mappings, func(m specs.LinuxIDMapping) bool { return m.Size == 0 })
}

const idMapperDir = "/tmp/bin"

// installIDMappers stands in for newuidmap and newgidmap, which runsc calls when
// it is not root. Mapping one's own ID needs no privileged helper. The shell is the template's.
func installIDMappers(templateRoot string) error {
	if !rootless() {
		return nil
	}
	err := os.Mkdir(idMapperDir, 0o700)
	for _, dir := range layout.ProgramDirs {
		err = errors.Join(err, os.Symlink(filepath.Join(templateRoot, dir), dir))
	}
	for _, kind := range []string{"uid", "gid"} {
		script := fmt.Sprintf("#!/bin/sh\necho \"$2 $3 $4\" >/proc/$1/%s_map\n", kind)
		err = errors.Join(err, os.WriteFile(idMapperDir+"/new"+kind+"map", []byte(script), 0o700))
	}
	return err
}
