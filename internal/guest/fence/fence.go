//go:build linux

// Package fence keeps steps apart on a Linux kernel, as tools/mendgvisor does under gVisor. Until Raise it does nothing.
//
// On Linux a directory's descriptor outlives its mount namespace, and then shows what that namespace's mounts had covered.
// So the sandbox's root is mounted in an otherwise empty frame, and Landlock allows only what lies below the frame.
// The mounts of a step that has ended lie below nothing.
package fence

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Root is where the sandbox's files are in the frame.
const Root = "/sandbox"

// PinAttribute is read to tell the server of a shared file that a mount covers it. That takes CAP_SYS_ADMIN.
const PinAttribute = "trusted.writ.pin"

// ruleset is negative under gVisor.
var ruleset = -1

// Raise takes the frame's descriptor. It comes before the agent starts.
func Raise(frame int) error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		return errors.New("the guest's kernel has no Landlock of version 2 or later")
	}
	access := uint64(unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1)
	if version > 2 {
		access |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&access)), unsafe.Sizeof(access), 0)
	if errno == 0 {
		rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(frame)}
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	}
	if errno != 0 {
		return fmt.Errorf("set Landlock up: %w", errno)
	}
	ruleset = int(fd)
	return nil
}

func raised() bool { return ruleset >= 0 }

// Confine limits the calling thread and what it starts. It can mount nothing after this.
func Confine() error {
	if !raised() {
		return nil
	}
	return errors.Join(refuseCalls(), restrict())
}

// Reenter follows a thread's change of mount namespace, which has left it in the frame.
func Reenter() error {
	if !raised() {
		return nil
	}
	return errors.Join(unix.Chroot(Root), unix.Chdir("/"), restrict())
}

func restrict() error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// ProcFiles names what root could change the whole guest with, and what tells of other steps. Not every kernel has them all.
func ProcFiles() (settings, secrets []string) {
	if settings = []string{"/proc/sys"}; raised() {
		return append(settings, "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/dynamic_debug"), []string{"/proc/timer_list"}
	}
	return settings, nil
}

// Pin keeps a path of a shared mount in being, whatever the machine does to it. Linux would otherwise drop what is mounted there.
func Pin(name string) {
	if raised() {
		_, _ = unix.Getxattr(name, PinAttribute, nil) // no file has it
	}
}

// Mounts is a step's mount namespace.
type Mounts struct{ namespace *os.File }

// HoldMounts takes the calling thread's.
func HoldMounts() (m Mounts, err error) {
	if raised() {
		m.namespace, err = os.Open("/proc/thread-self/ns/mnt")
	}
	return m, err
}

// Withdraw makes what an ended step has passed on useless. Landlock does not cover a change of mode or owner, so the
// mounts become read-only first. That waits while a file is open for writing there, until the host kills the guest.
func (m Mounts) Withdraw() error {
	if m.namespace == nil {
		return nil
	}
	defer m.namespace.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		done <- m.withdraw()
	}()
	return <-done
}

func (m Mounts) withdraw() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(int(m.namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return err
	}
	for {
		err := unix.MountSetattr(unix.AT_FDCWD, Root, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if !errors.Is(err, unix.EBUSY) {
			return errors.Join(err, unix.Unmount(Root, unix.MNT_DETACH))
		}
		time.Sleep(5 * time.Millisecond)
	}
}
