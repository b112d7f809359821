//go:build linux

// Package gvisor runs a guest under runsc, which is compiled into this program.
package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"gvisor.dev/gvisor/pkg/control/client"

	"github.com/writ-sandbox/writ/internal/host/substrate"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

const (
	containerID = "guest"
	// highDescriptor is open in runsc, so that the kernel process inherits a table with room for those that it moves
	// to 256 and on. Once it has threads, growing the table takes a grace period of Linux's, some 10 ms.
	highDescriptor = 260
)

// Substrate is the substrate.Substrate.
type Substrate struct{}

// Boot returns when the agent has been started.
func (Substrate) Boot(spec substrate.Spec) (*substrate.Machine, error) {
	bundle := "/tmp/bundle-" + filepath.Base(spec.StateDir)
	if _, mended := any((*vfs.Dentry)(nil)).(interface{ IsMountPoint() bool }); !mended {
		return nil, errors.New("writ-host was built without its changes to gVisor, which keep steps apart: build it with make")
	}
	config, err := containerSpec(spec)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(config)
	err = errors.Join(err, os.Mkdir(bundle, 0o700), os.WriteFile(bundle+"/config.json", encoded, 0o600),
		prepare(spec))
	if err != nil {
		return nil, err
	}
	machine := &substrate.Machine{PromptAcks: true}
	guestEnd, err := connectControl(machine)
	if err != nil {
		return nil, err
	}
	defer guestEnd.Close()
	console, err := substrate.KeepConsole()
	if err != nil {
		return nil, err
	}
	defer console.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()

	pidFile := bundle + "/pid"
	runsc := &exec.Cmd{
		Path: "/proc/self/exe", Env: []string{"PATH=" + idMapperDir}, Stdin: guestEnd, Stdout: console, Stderr: console,
		ExtraFiles: []*os.File{highDescriptor: null},
		Args: []string{
			"runsc", "--root=" + filepath.Join(spec.StateDir, "runsc"), "--ignore-cgroups", "--allow-suid",
			// As root the kernel process then runs as nobody. A user namespace with one user has no nobody.
			"--directfs=" + strconv.FormatBool(rootless()),
			fmt.Sprintf("--overlay2=root:dir=%s,size=%d", spec.StateDir, spec.Limits.GetDiskBytes()),
			// This host's worker wrote both specifications, which differ in where the guest came from.
			"--allow-rootfs-tar-annotation", "--restore-spec-validation=ignore",
		},
	}
	start := []string{"run"}
	if spec.Origin == pb.Origin_ORIGIN_MEMORY {
		start = []string{"restore", "--image-path", spec.RestoreDir}
	}
	runsc.Args = slices.Concat(runsc.Args, start, []string{"--detach", "--bundle", bundle, "--pid-file", pidFile, containerID})
	if machine.Link, err = runInNewNetwork(runsc, spec.Network); err != nil {
		return nil, err
	}
	pid, err := os.ReadFile(pidFile)
	if err == nil {
		machine.KernelPID, err = strconv.Atoi(strings.TrimSpace(string(pid)))
	}
	if err != nil {
		return nil, err
	}
	kernel, err := client.ConnectTo(filepath.Join(spec.StateDir, "runsc", "runsc-"+containerID+".sock"))
	machine.Freezer = freezer{kernel, 2 * spec.Limits.GetDiskBytes()}
	return machine, err
}

var prepared struct {
	sync.Once
	err error
}

// prepare writes what all of a host's guests share.
func prepare(spec substrate.Spec) error {
	prepared.Do(func() { prepared.err = errors.Join(installIDMappers(spec.Root), showLimits(spec.Limits)) })
	return prepared.err
}

func rootless() bool { return os.Geteuid() != 0 }

// connectControl makes the socket pair whose far end is the agent's descriptor 0.
func connectControl(machine *substrate.Machine) (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var nearStatus, farStatus unix.Stat_t
	statErr := errors.Join(unix.Fstat(ends[0], &nearStatus), unix.Fstat(ends[1], &farStatus))
	machine.BridgeSocket, machine.KernelSocket = nearStatus.Ino, farStatus.Ino
	near := os.NewFile(uintptr(ends[0]), "control")
	defer near.Close()
	machine.Control, err = net.FileConn(near)
	return os.NewFile(uintptr(ends[1]), "guest control"), errors.Join(statErr, err)
}

// runInNewNetwork runs runsc from a thread in a network namespace of its own, which runsc then takes over.
func runInNewNetwork(runsc *exec.Cmd, network substrate.Network) (link *os.File, err error) {
	err = substrate.OnOwnThread(func() (err error) {
		if link, err = makeLink(network); err != nil {
			return fmt.Errorf("make the guest's link: %w", err)
		}
		if err = runsc.Run(); err != nil {
			return fmt.Errorf("runsc: %w", err)
		}
		return nil
	})
	return link, err
}
