//go:build linux

// Package jail confines a host, which parses hostile bytes, to its own
// execution's files. The worker starts it in new mount and PID namespaces, so
// its mounts and its processes all end with it.
package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Places in the jail.
const (
	// ExecutionDir is the directory that the worker gave this host.
	ExecutionDir = "/execution"
	// SandboxDir holds what the substrate shows the guest. The host loses it with its privileges.
	SandboxDir = "/sandbox"
)

// Nobody is the user and the group of a host that root has started.
const Nobody = 65534

const trustedRoots = "/etc/ssl/certs/ca-certificates.crt"

// Jail is a root that is being furnished.
type Jail struct{ root string }

// New starts an empty root below the execution's directory.
func New(executionDir string) (*Jail, error) {
	j := &Jail{filepath.Join(executionDir, "root")}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make a private mount namespace: %w", err)
	}
	err := errors.Join(
		mount(j.root, "tmpfs", "mode=755,size=16m"), mount(j.Path(SandboxDir), "tmpfs", "mode=755,size=16m"),
		mount(j.Path("/proc"), "proc", ""), os.Mkdir(j.Path("/tmp"), 0o755), os.Mkdir(j.Path(ExecutionDir), 0o755),
		unix.Mount(executionDir, j.Path(ExecutionDir), "", unix.MS_BIND, ""),
	)
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/urandom"} {
		err = errors.Join(err, j.Bind(device, device, true))
	}
	// The gateway resolves and verifies upstreams as the machine does.
	for source, target := range map[string]string{"/etc/resolv.conf": "/etc/resolv.conf", "/etc/hosts": "/etc/hosts", PublicRoots(): trustedRoots} {
		if _, missing := os.Stat(source); missing == nil {
			err = errors.Join(err, j.Bind(source, target, false))
		}
	}
	return j, err
}

// PublicRoots returns the machine's bundle of trusted certificates, or "".
func PublicRoots() string {
	for _, name := range []string{os.Getenv("SSL_CERT_FILE"), trustedRoots, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(name); err == nil {
			return name
		}
	}
	return ""
}

// Inner starts an empty root for a child of the host's. Unlike the host's own, it can have devices.
func Inner(root string) (*Jail, error) {
	return &Jail{root}, errors.Join(os.MkdirAll(root, 0o755), unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755,size=64m"))
}

// Path is where a path of the jail is before Enter.
func (j *Jail) Path(name string) string { return filepath.Join(j.root, name) }

func mount(target, kind, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, target, kind, unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	return nil
}

// Bind shows a file or directory of the machine in the jail.
func (j *Jail) Bind(source, target string, writable bool) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	target = j.Path(target)
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o600))
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err == nil && !writable {
		err = unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", source, err)
	}
	return nil
}

// BindWithout is Bind, but covers the hidden directories that lie in the source.
func (j *Jail) BindWithout(source, target string, writable bool, hidden []string) error {
	source, err := filepath.EvalSymlinks(source)
	if err == nil {
		err = j.Bind(source, target, writable)
	}
	for _, dir := range hidden {
		if inside, _ := filepath.Rel(dir, source); filepath.IsLocal(inside) {
			return fmt.Errorf("%s holds Writ's own keys and records, and cannot be mounted", dir)
		}
		if below, _ := filepath.Rel(source, dir); err == nil && filepath.IsLocal(below) {
			err = unix.Mount("hidden", filepath.Join(j.Path(target), below), "tmpfs", unix.MS_RDONLY, "mode=755")
		}
	}
	return err
}

// Enter makes the jail the root, and lets go of the machine's files.
func (j *Jail) Enter() error {
	if err := errors.Join(os.Chdir(j.root), os.Unsetenv("SSL_CERT_FILE")); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}

// Lock gives up the guest's files and every privilege, for good.
func Lock() error {
	if err := unix.Unmount(SandboxDir, unix.MNT_DETACH); err != nil {
		return err
	}
	return Become(Nobody, Nobody)
}

// Become gives up every privilege, for good. Only root changes its user and group.
func Become(user, group int) error {
	if err := allThreads(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(group), syscall.Setuid(user)); err != nil {
			return fmt.Errorf("become user %d: %w", user, err)
		}
	}
	header, none := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	return nil
}

func allThreads(call, a, b uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall6(call, a, b, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
