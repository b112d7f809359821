//go:build linux

package gvisor

import (
	"fmt"
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/runsc/specutils"

	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/layout"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

func containerSpec(spec substrate.Spec) (*specs.Spec, error) {
	config := &specs.Spec{
		Version: specs.Version, Annotations: map[string]string{},
		Root: &specs.Root{Path: spec.Root},
		Process: &specs.Process{
			Args: []string{layout.GuestBinary}, Cwd: "/", Capabilities: specutils.AllCapabilities(),
			Env: []string{"GOMAXPROCS=2"},
		},
		Mounts: []specs.Mount{{Destination: "/proc", Type: "proc"}},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
			{Type: specs.NetworkNamespace, Path: "/proc/self/ns/net"},
		}},
	}
	if spec.Image != "" {
		if err := checkImageMountPoints(spec.Image, spec.Mounts); err != nil {
			return nil, err
		}
		for field, value := range map[string]string{
			"source": spec.Image, "type": "erofs", "overlay": "dir=" + spec.StateDir, "options": fmt.Sprint("size=", spec.Limits.GetDiskBytes()),
		} {
			config.Annotations["dev.gvisor.spec.rootfs."+field] = value
		}
		config.Mounts = append(config.Mounts, specs.Mount{Destination: layout.BinDir, Type: "bind", Source: spec.Root + layout.BinDir, Options: []string{"rbind", "ro"}})
	}
	if spec.Origin == pb.Origin_ORIGIN_FILES {
		if err := checkMountPoints(path.Join(spec.RestoreDir, layout.PartFiles), spec.Mounts); err != nil {
			return nil, err
		}
		config.Annotations[specutils.AnnotationRootfsUpperTar] = path.Join(spec.RestoreDir, layout.PartFiles)
	}
	for _, init := range spec.Kill {
		config.Annotations[fmt.Sprint("writ.kill.", init)] = "true" // see tools/mendgvisor
	}
	for _, mount := range spec.Mounts {
		access := "ro"
		if mount.GetWritable() {
			access = "rw"
		}
		config.Mounts = append(config.Mounts, specs.Mount{
			Destination: mount.GetDestination(), Type: "bind", Source: mount.GetSource(), Options: []string{"rbind", "nosuid", access},
		})
	}
	return config, mapOwners(config, spec.Mounts)
}
