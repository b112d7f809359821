//go:build linux

package scope

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/tree"
)

// Launch describes a process to start.
type Launch struct {
	Command string
	Argv    []string
	Env     map[string]string
	Dir     string
	Account Account
	// Stdio is called in the scope's view. It returns the child's descriptors 0 to 2.
	Stdio    func() ([]uintptr, error)
	Terminal bool
}

// Process is a command's first process, with the tree of all that it starts.
type Process struct {
	// PID is the number that the scope's own processes know it by.
	PID    int
	Tree   *tree.Tree
	Exited <-chan unix.WaitStatus

	reaper   *reaper
	agentPID int
}

// Signal sends a signal to the process's group.
func (p *Process) Signal(sig unix.Signal) { p.reaper.signal(p.agentPID, p.Exited, -p.agentPID, sig) }

// Start starts a process in a new tree, which the caller must release.
// A program that cannot be started is an *exec.Error.
func (s *Scope) Start(launch Launch) (*Process, error) {
	planted, err := s.set.forest.Plant(s.Step, launch.Command)
	if err != nil {
		return nil, err
	}
	p := &Process{Tree: planted, reaper: s.set.reaper}
	if err := s.onThread(func() error { return s.start(p, launch) }); err != nil {
		planted.Release()
		return nil, err
	}
	return p, nil
}

func (s *Scope) start(p *Process, launch Launch) error {
	if info, err := os.Stat(launch.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("cwd %s is not a directory that this step can see", launch.Dir)
	}
	program, err := findProgram(launch)
	if err != nil {
		return err
	}
	as := launch.Account
	attributes := &syscall.ProcAttr{Dir: launch.Dir, Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: launch.Terminal, Credential: &syscall.Credential{Uid: uint32(as.ID), Gid: uint32(as.GID), Groups: as.Groups},
	}}
	for name, value := range launch.Env {
		attributes.Env = append(attributes.Env, name+"="+value)
	}
	slices.Sort(attributes.Env)
	if attributes.Files, err = launch.Stdio(); err != nil {
		return err
	}
	return p.Tree.Inside(func() error {
		p.agentPID, p.Exited, err = s.set.reaper.start(func() (int, error) {
			pid, err := syscall.ForkExec(program, launch.Argv, attributes)
			if err != nil {
				return 0, &exec.Error{Name: launch.Argv[0], Err: err}
			}
			p.PID = s.findNewLeader(p)
			return pid, nil
		})
		return err
	})
}

// findProgram searches the command's PATH; exec.LookPath would search the agent's.
func findProgram(launch Launch) (string, error) {
	name := launch.Argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(launch.Env["PATH"]) {
		if !path.IsAbs(dir) {
			dir = path.Join(launch.Dir, dir)
		}
		if info, err := os.Stat(path.Join(dir, name)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path.Join(dir, name), nil
		}
	}
	return "", &exec.Error{Name: name, Err: fs.ErrNotExist}
}

// findNewLeader gives the scope's own number for the child just started, which
// gVisor's /proc does not translate. It is the only unknown process there whose
// parent is outside. The reaper's lock is held, so it is there even if it has ended.
func (s *Scope) findNewLeader(p *Process) int {
	for pid, leader := range s.leaders {
		if leader.reaper.waiting[leader.agentPID] != leader.Exited {
			delete(s.leaders, pid)
		}
	}
	for _, pid := range slices.Backward(s.listProcesses()) {
		if pid == 1 || s.leaders[pid] != nil {
			continue
		}
		status, err := tree.ReadAt(s.proc, strconv.Itoa(pid)+"/stat")
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		// The name, in brackets, is followed by the state and the parent.
		if fields := strings.Fields(status[strings.LastIndexByte(status, ')')+1:]); len(fields) > 1 && fields[1] == "0" {
			s.leaders[pid] = p
			return pid
		}
	}
	return 0
}

func (s *Scope) listProcesses() []int {
	entries, _ := os.ReadDir("/proc") // without it the command just has no number to show
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}
