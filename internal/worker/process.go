//go:build linux

package worker

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// hostProcess is a pidfd: it names the same host whoever's child that is, and never a later process with its PID.
type hostProcess struct {
	file *os.File
	// exited is closed when the host and, since it is their PID 1, all of the sandbox's processes are gone.
	exited chan struct{}
}

func goneProcess() *hostProcess {
	p := &hostProcess{exited: make(chan struct{})}
	close(p.exited)
	return p
}

// watchProcess starts a goroutine that ends with the process, or at forget.
func watchProcess(pid int) (*hostProcess, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	p := &hostProcess{file: os.NewFile(uintptr(fd), "host"), exited: make(chan struct{})}
	raw, err := p.file.SyscallConn()
	if err != nil {
		return nil, err
	}
	go func() {
		if raw.Read(collectIfExited) == nil {
			close(p.exited)
		}
	}()
	return p, nil
}

func collectIfExited(fd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if ready > 0 {
			_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED, nil) // an earlier worker's host is not this one's child
		}
		if err != unix.EINTR {
			return ready > 0
		}
	}
}

func (p *hostProcess) kill() {
	if raw, err := p.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) }) // it may have gone
	}
}

func (p *hostProcess) forget() { p.file.Close() }

// HostNamespaces are the namespaces that a host starts in. Without root it
// also gets a user namespace, in which this user is the guest's and has every capability.
func HostNamespaces() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC}
	if os.Geteuid() == 0 {
		return attributes
	}
	attributes.Cloneflags |= unix.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: layout.UserID, HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: layout.UserID, HostID: os.Getegid(), Size: 1}}
	for capability := range uintptr(unix.CAP_CHECKPOINT_RESTORE + 1) {
		attributes.AmbientCaps = append(attributes.AmbientCaps, capability)
	}
	return attributes
}
