//go:build linux

// Package vm is the first process of a virtual machine. It does there what runsc does for gVisor: it lays out
// the files and the network, starts the agent as PID 1 of a namespace, and stops and saves what runs in that.
// It stays in the initramfs, which no step can see.
package vm

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/share"
	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// Places in the initramfs.
const (
	diskDir   = "/disk"
	upperDir  = diskDir + "/upper"
	workDir   = diskDir + "/work"
	lowerDir  = "/lower"
	twinDir   = "/twin"
	sharedDir = "/shared"
	frameDir  = "/frame"
	cgroupDir = "/cgroup"
)

// Run ends the machine rather than return, unless it was started by mistake.
func Run() error {
	if os.Getpid() != 1 {
		return errors.New("this program is the first process of a sandbox's virtual machine")
	}
	if len(os.Args) == 2 && os.Args[1] == enterVerb {
		return enter()
	}
	name, err := hex.DecodeString(os.Getenv(vmlink.NameVariable))
	if err != nil || len(name) != vmlink.NameSize {
		return errors.New("the kernel's command line does not name this guest")
	}
	m := &machine{control: vmlink.NewStream(func() {}), files: share.NewClient()}
	m.name.Store(&name)
	if err = prepareKernel(); err == nil {
		err = m.serve()
	}
	end(err)
	return err
}

// end restarts the machine, at which Firecracker exits.
func end(reason error) {
	fmt.Fprintln(os.Stderr, reason)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART) // otherwise this process's end does it
}

func prepareKernel() error {
	err := errors.Join(mountNew("devtmpfs", "/dev", "devtmpfs", 0, ""), mountNew("proc", "/proc", "proc", 0, ""), loadModules())
	// With that option a thread changes its group without waiting for every processor.
	err = errors.Join(err, mountNew("cgroup2", cgroupDir, "cgroup2", 0, "favordynmods"))
	for name, value := range map[string]string{
		"kernel.modules_disabled": "1", "kernel.dmesg_restrict": "1", "kernel.kptr_restrict": "2", "kernel.sysrq": "0", "kernel.pid_max": "131072",
		"user.max_user_namespaces": "0", "net.ipv6.conf.eth0.disable_ipv6": "1",
		// As under gVisor, any user may listen on any port.
		"net.ipv4.ip_unprivileged_port_start": "0", "fs.inotify.max_user_watches": "524288",
	} {
		if failed := os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(value), 0); !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

func loadModules() error {
	const dir = "/" + vmlink.ModulesDir
	modules, err := os.ReadDir(dir)
	for _, module := range modules {
		file, err := os.Open(path.Join(dir, module.Name()))
		if err == nil {
			err = errors.Join(unix.FinitModule(int(file.Fd()), "", 0), file.Close())
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", module.Name(), err)
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func mountNew(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}
