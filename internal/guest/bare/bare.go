//go:build linux

// Package bare starts a process that makes a fixed list of system calls and
// nothing else. It shares the agent's memory and has no runtime, so it costs a
// fraction of what starting a program does under gVisor. Steps cannot trace it
// or read its memory: it keeps capabilities that they never have.
package bare

import (
	"errors"
	"math"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is a system call's number and its six arguments.
type call [7]uintptr

// Program is a list of system calls. It must stay reachable while its process lives.
type Program struct {
	calls []call
	flags uintptr
	// memory keeps what the calls point to on the heap, and alive.
	memory []any
}

// clone starts a process that makes each call in turn, repeating on EINTR.
// It exits with 1 at the first failure and with 0 at the end.
func clone(flags uintptr, calls *call, count int) (pidOrNegativeErrno int)

func (p *Program) add(number uintptr, args ...uintptr) {
	c := call{number}
	copy(c[1:], args)
	p.calls = append(p.calls, c)
}

func (p *Program) text(s string) uintptr {
	data := append([]byte(s), 0)
	p.memory = append(p.memory, data)
	return uintptr(unsafe.Pointer(&data[0]))
}

// Write adds a write of text to a descriptor.
func (p *Program) Write(fd int, text string) {
	p.add(unix.SYS_WRITE, uintptr(fd), p.text(text), uintptr(len(text)))
}

// MountProc adds mounting the process's own PID namespace at /proc.
func (p *Program) MountProc() {
	p.add(unix.SYS_MOUNT, p.text("proc"), p.text("/proc"), p.text("proc"), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC)
}

// BecomeInit makes the process PID 1 of a new namespace. Its orphans are reaped,
// and their end sends no hang-up to the agent's session.
func (p *Program) BecomeInit() {
	const ignore, signalSetSize = 1, 8
	p.flags |= unix.CLONE_NEWPID
	action := &[4]uintptr{ignore}
	p.memory = append(p.memory, action)
	p.add(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(action)), 0, signalSetSize)
	p.add(unix.SYS_SETSID)
}

// Start runs the program in the calling thread's namespaces, and returns once
// every call has succeeded. The process then sleeps, holding no descriptor,
// until it is killed. The caller must have locked its thread.
func (p *Program) Start() (pid int, err error) {
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(report[0])
	done := uintptr(report[1])
	p.add(unix.SYS_CLOSE_RANGE, 0, done-1)
	p.add(unix.SYS_CLOSE_RANGE, done+1, math.MaxInt32)
	p.Write(report[1], "1")
	p.add(unix.SYS_CLOSE, done)
	p.add(unix.SYS_PPOLL)

	pid, err = p.cloneWithSignalsBlocked()
	unix.Close(report[1])
	if err != nil {
		return 0, err
	}
	n, err := unix.Read(report[0], make([]byte, 1))
	runtime.KeepAlive(p)
	if n != 1 {
		return 0, errors.Join(errors.New("a system call of the helper process failed"), err)
	}
	return pid, nil
}

// The child must never run the handlers that it inherits: it has no stack.
func (p *Program) cloneWithSignalsBlocked() (int, error) {
	var all, before unix.Sigset_t
	all.Val[0] = math.MaxUint64
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	pid := clone(p.flags|unix.CLONE_VM|uintptr(unix.SIGCHLD), &p.calls[0], len(p.calls))
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil); err != nil {
		return 0, err
	}
	if pid < 0 {
		return 0, os.NewSyscallError("clone", syscall.Errno(-pid))
	}
	return pid, nil
}
