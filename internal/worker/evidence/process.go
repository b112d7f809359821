//go:build linux

// Package evidence checks, from what the local kernel says, that a connection
// leads to the very processes that a worker started.
package evidence

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/wire/vmlink"
)

// File identifies a file whatever its name, also once an upgrade has replaced it.
type File struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// FileAt identifies the file that a path leads to.
func FileAt(path string) (File, error) {
	var status unix.Stat_t
	if err := unix.Stat(path, &status); err != nil {
		return File{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return File{status.Dev, status.Ino}, nil
}

// Process is one process running one program and holding one end of the guest's transport.
type Process struct {
	PID int `json:"pid"`
	// Started is in clock ticks since the machine booted.
	Started    uint64 `json:"started"`
	Executable File   `json:"executable"`
	// Socket is an inode, and Descriptor is where the process holds it.
	Socket     uint64 `json:"socket"`
	Descriptor int    `json:"descriptor"`
	// Vsock is set if the socket is to be the listener of a virtual machine's vsock.
	Vsock bool `json:"vsock,omitempty"`
}

// Observe describes a process that is to be running executable and holding socket.
func Observe(pid int, executable File, socket uint64) (Process, error) {
	p := Process{PID: pid, Executable: executable, Socket: socket}
	var err error
	if p.Started, err = startTime(pid); err != nil {
		return Process{}, err
	}
	descriptors, err := os.ReadDir(p.path("fd"))
	if err != nil {
		return Process{}, err
	}
	for _, descriptor := range descriptors {
		if p.Descriptor, _ = strconv.Atoi(descriptor.Name()); p.holdsSocket() {
			break
		}
	}
	return p, p.Verify()
}

// ObserveVM describes a Firecracker, whose program has to pass a check and whose socket is its vsock's listener.
func ObserveVM(pid int, check func(program string) error, socket uint64) (Process, error) {
	program := Process{PID: pid}.path("exe")
	executable, err := FileAt(program)
	if err == nil {
		err = check(program)
	}
	if err != nil {
		return Process{}, err
	}
	p, err := Observe(pid, executable, socket)
	if p.Vsock = true; err != nil {
		return Process{}, err
	}
	return p, p.Verify()
}

// Verify fails if the PID is another process's by now, or the process has changed its program or lost its socket.
func (p Process) Verify() error {
	executable, err := FileAt(p.path("exe"))
	holds := p.holdsSocket()
	// Read last, the start time vouches for what was read before it.
	switch {
	case !p.Exists():
		return fmt.Errorf("process %d is not the one that was started", p.PID)
	case err != nil || executable != p.Executable:
		return errors.Join(fmt.Errorf("process %d runs another program", p.PID), err)
	case !holds:
		return fmt.Errorf("process %d does not hold the guest's transport", p.PID)
	}
	return nil
}

// Exists reports whether the PID still names this process.
func (p Process) Exists() bool {
	started, err := startTime(p.PID)
	return err == nil && started == p.Started
}

// Kill ends the process, and never a later one with its PID.
func (p Process) Kill() {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	// Checking after the pidfd is open proves that it is this process's.
	if p.Exists() {
		_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) // it may have gone
	}
}

func (p Process) holdsSocket() bool {
	if p.Vsock {
		if listener, err := vmlink.FindListener(p.PID); err != nil || listener != p.Socket {
			return false
		}
	}
	link, _ := os.Readlink(p.path("fd/" + strconv.Itoa(p.Descriptor)))
	return link == fmt.Sprintf("socket:[%d]", p.Socket)
}

func (p Process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.PID, name) }

func startTime(pid int) (uint64, error) {
	status, err := os.ReadFile(Process{PID: pid}.path("stat"))
	if err != nil {
		return 0, err
	}
	// It is the 22nd field. The second is a name in brackets, which may hold anything.
	const afterName = 22 - 3
	fields := strings.Fields(string(status[strings.LastIndexByte(string(status), ')')+1:]))
	if len(fields) <= afterName {
		return 0, fmt.Errorf("process %d has no start time", pid)
	}
	return strconv.ParseUint(fields[afterName], 10, 64)
}

// BootID changes when the machine starts, which is when PIDs and start times lose their meaning.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
