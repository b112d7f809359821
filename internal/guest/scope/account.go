//go:build linux

package scope

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// ErrNeedsRoot means that root was asked for without the capability.
var ErrNeedsRoot = errors.New("running as root takes the root capability")

// Account is a user of the guest.
type Account struct {
	Name, Home string
	ID         int
}

// Account picks the user to act as. A step that asked for root is root unless
// told otherwise. Standing is root only when told to be, so that what it makes stays usable by steps.
func (s *Scope) Account(name string) (Account, error) {
	if name == "" && s.root && s.Step != Standing {
		name = "root"
	}
	switch {
	case name == "" || name == layout.UserName:
		return Account{layout.UserName, layout.UserHome, layout.UserID}, nil
	case name != "root":
		return Account{}, fmt.Errorf("there is no user %q: use %q or \"root\"", name, layout.UserName)
	case !s.root:
		return Account{}, ErrNeedsRoot
	}
	return Account{"root", "/root", 0}, nil
}

// Visit runs a function on a thread of its own that sees the scope's files as
// the account does, so the kernel holds it to what the step's processes may do.
func (s *Scope) Visit(account Account, visit func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		err := s.join(account)
		if err == nil {
			err = visit()
		}
		result <- err
	}()
	return <-result
}

func (s *Scope) join(account Account) error {
	namespace, err := unix.Open("/proc/"+strconv.Itoa(s.initPID)+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ErrEnded
	}
	defer unix.Close(namespace)
	// While the init is uncollected, the PID that was just used was its own.
	if s.ctx.Err() != nil || !s.alive() {
		return ErrEnded
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return err
	}
	// The library's versions of these would change every thread.
	id := uintptr(account.ID)
	for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
		if _, _, errno := unix.RawSyscall(call, id, id, id); errno != 0 {
			return errno
		}
	}
	return nil
}
