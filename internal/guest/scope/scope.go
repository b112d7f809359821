//go:build linux

// Package scope is the guest's side of a step, or of standing: its own mount,
// PID and IPC namespaces, and a thread inside them that starts its processes.
package scope

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/bare"
	"github.com/writ-sandbox/writ/internal/guest/fence"
	"github.com/writ-sandbox/writ/internal/guest/tree"
	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// cleanupDelay lets the answer to a close go out before the work that follows it.
const cleanupDelay = 2 * time.Millisecond

// ErrEnded means that the step is not open.
var ErrEnded = errors.New("the step is not open")

// Scope is one step's place in the guest.
type Scope struct {
	Step string
	Plan view.Plan
	Env  map[string]string

	set     *Set
	root    bool
	scratch string
	loan    *tree.Loan

	// ctx ends when the scope begins to close.
	ctx    context.Context
	cancel context.CancelFunc
	// jobs run on the scope's thread, which closes threadGone as it ends.
	jobs       chan func()
	threadGone chan struct{}

	// The rest belongs to the scope's thread until it is gone.
	prepareErr error
	init       bare.Program
	initPID    int
	initExited <-chan unix.WaitStatus
	// proc is the scope's own /proc.
	proc   int
	mounts fence.Mounts
	// leaders are the uncollected commands, by the PID that they have in the scope.
	leaders map[int]*Process
}

// newScope returns a scope that is making itself ready, and belongs to no step yet.
func (set *Set) newScope(scratch string) *Scope {
	s := &Scope{set: set, scratch: scratch, jobs: make(chan func()), threadGone: make(chan struct{}), proc: -1, leaders: map[int]*Process{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.runThread()
	return s
}

// assign gives the scope to a step.
func (s *Scope) assign(spec *pb.OpenScopeRequest) error {
	s.Step, s.Env, s.root = spec.GetStep(), spec.GetEnv(), spec.GetRoot()
	s.Plan = view.NewPlan(s.set.withoutAliases(spec.GetFiles()), s.set.mounts)
	return s.onThread(func() error {
		if s.prepareErr != nil {
			return s.prepareErr
		}
		if s.Step == Standing && s.set.FurnishStanding != nil {
			if err := s.set.FurnishStanding(s.ctx); err != nil {
				return err
			}
		}
		if err := errors.Join(s.Plan.Apply(s.scratch, s.set.defaults.owner()), unix.Chdir("/"), fence.Confine()); err != nil || s.root {
			return err
		}
		return withholdRoot()
	})
}

// runThread never unlocks its thread, so the runtime discards it with its namespaces.
func (s *Scope) runThread() {
	runtime.LockOSThread()
	defer close(s.threadGone)
	s.prepareErr = s.prepare()
	for {
		select {
		case job := <-s.jobs:
			job()
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Scope) onThread(job func() error) error {
	result := make(chan error, 1)
	select {
	case s.jobs <- func() { result <- job() }:
		return <-result
	case <-s.ctx.Done():
		return ErrEnded
	}
}

// prepare does all that is the same for every step.
func (s *Scope) prepare() error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | unix.CLONE_NEWIPC); err != nil {
		return fmt.Errorf("make namespaces: %w", err)
	}
	agentProc, err := unix.Open("/proc", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(agentProc)
	if s.mounts, err = fence.HoldMounts(); err != nil {
		return err
	}
	if err := errors.Join(view.MakeScratch(s.scratch, s.set.defaults.owner()), view.MountDevices()); err != nil {
		return err
	}
	s.init.BecomeInit()
	s.init.MountProc()
	if s.initPID, s.initExited, err = s.set.reaper.start(s.init.Start); err != nil {
		return fmt.Errorf("start the step's init: %w", err)
	}
	if s.proc, err = unix.Open("/proc", unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err := view.SealProc(); err != nil {
		return fmt.Errorf("seal /proc: %w", err)
	}
	if err := s.joinInit(); err != nil {
		return fmt.Errorf("join the step's PID namespace: %w", err)
	}
	return errors.Join(confineChildren(), unix.Fchdir(agentProc))
}

// joinInit puts the thread's children in the init's PID namespace. gVisor lets no thread unshare one.
func (s *Scope) joinInit() error {
	namespace, err := unix.Openat(s.proc, "1/ns/pid", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(namespace)
	return unix.Setns(namespace, unix.CLONE_NEWPID)
}

// Context ends when the scope begins to close.
func (s *Scope) Context() context.Context { return s.ctx }

// alive is false once the scope's init has gone, taking its namespace along.
func (s *Scope) alive() bool {
	select {
	case <-s.initExited:
		return false
	default:
		return true
	}
}

// lend hands one of this scope's processes to a step.
func (s *Scope) lend(pid int, step string) (loan *tree.Loan, err error) {
	err = s.onThread(func() error {
		membership, err := tree.ReadAt(s.proc, strconv.Itoa(pid)+"/cgroup")
		if err != nil {
			return tree.ErrNotStanding
		}
		loan, err = s.set.forest.Lend(step, membership, func(fd int) error {
			var move bare.Program
			move.Write(fd, strconv.Itoa(pid))
			helper, exited, err := s.set.reaper.start(move.Start)
			if err == nil {
				s.set.reaper.signal(helper, exited, helper, unix.SIGKILL)
				<-exited
			}
			runtime.KeepAlive(&move)
			return err
		})
		return err
	})
	return loan, err
}

// close returns when the scope's processes are dead.
func (s *Scope) close() error {
	s.cancel()
	<-s.threadGone
	var err error
	if s.loan != nil {
		err = s.loan.Return()
	}
	if s.initExited != nil {
		s.set.reaper.signal(s.initPID, s.initExited, s.initPID, unix.SIGKILL)
		// The end of a namespace's init does not prove that its members are dead; their trees do.
		err = errors.Join(err, s.set.forest.KillStep(s.Step))
		<-s.initExited
	}
	err = errors.Join(err, s.mounts.Withdraw())
	if s.proc >= 0 {
		unix.Close(s.proc)
	}
	// No view shows it any more, so the step need not wait for it.
	time.AfterFunc(cleanupDelay, func() { os.RemoveAll(s.scratch) })
	return err
}
