//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// peer is an OCI runtime.
type peer struct {
	program, dir string
	flags        []string
}

func (p peer) command(args ...string) *exec.Cmd {
	state := filepath.Join(p.dir, filepath.Base(p.program))
	return exec.Command(p.program, slices.Concat([]string{"--root", state}, p.flags, args)...)
}

func (p peer) call(args ...string) error {
	if output, err := p.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w: %s", p.program, args, err, output)
	}
	return nil
}

// bundle makes a container like the base template, on the machine's /usr. It has no network.
func (p peer) bundle(argv ...string) (string, error) {
	bundle := filepath.Join(p.dir, rand.Text())
	err := os.MkdirAll(bundle+"/rootfs", 0o755)
	for _, dir := range []string{"bin", "lib", "lib64"} {
		err = errors.Join(err, os.Symlink("usr/"+dir, bundle+"/rootfs/"+dir))
	}
	config, marshalErr := json.Marshal(specs.Spec{
		Version: specs.Version, Root: &specs.Root{Path: "rootfs"},
		Process: &specs.Process{Args: argv, Cwd: "/", Env: []string{"PATH=/usr/bin"}},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
			{Destination: "/usr", Type: "bind", Source: "/usr", Options: []string{"rbind", "ro"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.NetworkNamespace},
		}},
	})
	return bundle, errors.Join(err, marshalErr, os.WriteFile(bundle+"/config.json", config, 0o600))
}

func (p peer) runTrue() (operation, error) {
	bundle, err := p.bundle("true")
	return timed(func() error { return p.call("run", "--bundle", bundle, "writ-bench-"+rand.Text()) }), err
}
