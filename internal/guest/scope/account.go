//go:build linux

package scope

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/account"
	"github.com/writ-sandbox/writ/internal/guest/fence"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// ErrNeedsRoot means that root was asked for without the capability.
var ErrNeedsRoot = errors.New("running as root takes the root capability")

// Account is a user of the guest.
type Account = account.Account

// Defaults are the accounts that need no capability unless they are root's, and where commands start.
// They are read before any step of this guest's could have changed them.
type Defaults struct {
	// name is the template's user as it was given.
	name       string
	main, user Account
	missing    error
	workdir    string
}

// NewDefaults takes the template's user and directory, either of which may be empty.
func NewDefaults(user, workdir string) Defaults {
	d := Defaults{name: user, user: account.User, workdir: workdir}
	if found, err := account.Find(layout.UserName); err == nil && found.ID != 0 {
		d.user = found
	}
	if d.main = d.user; user != "" {
		d.main, d.missing = account.Find(user)
	}
	return d
}

// owner has a step's scratch home, and the directories that are made for grants.
func (d Defaults) owner() int { return cmp.Or(d.main.ID, d.user.ID) }

// Account picks the user to act as. A step that asked for root is root unless told otherwise.
// Standing is root only when told to be, by its caller or its template, so that what it makes stays usable by steps.
func (s *Scope) Account(name string) (Account, error) {
	chosen, err := s.choose(name)
	if err != nil {
		return Account{}, err
	}
	if chosen.ID == 0 && !s.root {
		return Account{}, ErrNeedsRoot
	}
	if chosen.Home != account.Root.Home && chosen.Home != layout.UserHome && !s.shows(chosen.Home) {
		chosen.Home = layout.UserHome
	}
	if chosen.Dir = s.set.defaults.workdir; chosen.Dir == "" || !s.shows(chosen.Dir) {
		chosen.Dir = chosen.Home
	}
	return chosen, nil
}

func (s *Scope) choose(name string) (Account, error) {
	switch d := s.set.defaults; {
	case name == "root", name == "" && s.root && s.Step != Standing:
		return account.Root, nil
	case name == layout.UserName, name == "" && d.missing == nil && d.main.ID == 0 && !s.root:
		return d.user, nil
	case name == "", name == d.name, name == d.main.Name:
		return d.main, d.missing
	}
	other, err := account.Find(name)
	if err == nil && !s.root {
		err = fmt.Errorf("running as %s: %w", other.Name, ErrNeedsRoot)
	}
	return other, err
}

// shows reports whether the scope's view has a directory.
func (s *Scope) shows(dir string) bool {
	if layer := s.Plan.At(dir); layer.Source == view.Scratch || layer.Source == view.Hidden {
		return layer.Source == view.Scratch && layer.Path == dir
	}
	info, err := os.Stat(dir)
	return err == nil && info.IsDir()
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
	if err := fence.Reenter(); err != nil {
		return err
	}
	// The library's versions of these would change every thread.
	if groups := account.Groups; len(groups) > 0 {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(&groups[0])), 0); errno != 0 {
			return errno
		}
	}
	for _, set := range []struct{ call, id uintptr }{{unix.SYS_SETRESGID, uintptr(account.GID)}, {unix.SYS_SETRESUID, uintptr(account.ID)}} {
		if _, _, errno := unix.RawSyscall(set.call, set.id, set.id, set.id); errno != 0 {
			return errno
		}
	}
	return nil
}
