//go:build linux

package main

import (
	"cmp"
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
	_, err := output(p.command(args...))
	return err
}

func output(command *exec.Cmd) (string, error) {
	printed, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", command.Args, err, printed)
	}
	return string(printed), err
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

// sandboxRuntime runs true under Anthropic's, with no host allowed and nothing writable.
func (b *bench) sandboxRuntime() operation {
	const settings = `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`
	home := filepath.Join(b.dir, "sandbox-runtime")
	file := filepath.Join(home, "settings.json")
	err := errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(file, []byte(settings), 0o600))
	return timed(func() error {
		command := exec.Command(filepath.Join(b.tools, "peers/node_modules/.bin/srt"), "--settings", file, "true")
		command.Dir, command.Env = home, []string{"PATH=/usr/bin:/bin", "HOME=" + home}
		_, runErr := output(command)
		return cmp.Or(err, runErr)
	})
}
