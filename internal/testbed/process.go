//go:build linux

package testbed

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/writ-sandbox/writ/internal/worker/cgroup"
	"github.com/writ-sandbox/writ/internal/worker/evidence"
)

// Process is a writ serve or a writ worker.
type Process struct {
	// Bin has the programs, and Dir the data.
	Bin, Dir string
	// Args are more flags.
	Args []string
	// Log takes the place of standard error, unless it is nil.
	Log *os.File

	command *exec.Cmd
}

// launch returns the first line that the process prints.
func (p *Process) launch(args ...string) (string, error) {
	p.command = exec.Command(filepath.Join(p.Bin, "writ"), slices.Concat(args, []string{"--data", p.Dir}, p.Args)...)
	output, err := p.command.StdoutPipe()
	if err != nil {
		return "", err
	}
	p.command.Stderr = cmp.Or(p.Log, os.Stderr)
	if err := p.command.Start(); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("writ %s did not start: %w", args[0], errors.Join(err, p.command.Wait()))
	}
	go io.Copy(io.Discard, output) //nolint:errcheck // it ends with the process
	return line, nil
}

// PID returns the process's.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal ends the process with a signal, and leaves its sandboxes running.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal)
	_ = p.command.Wait() // a signal's exit status is no surprise
}

// ExecutionDir is where the worker keeps a sandbox's record and journal.
func (p *Process) ExecutionDir(sandbox string) string {
	return filepath.Join(p.Dir, "executions", sandbox)
}

// Processes returns a sandbox's host and kernel processes, from the worker's record.
func (p *Process) Processes(sandbox string) (evidence.Sandbox, error) {
	r, err := readRecord(p.ExecutionDir(sandbox))
	return r.Processes, err
}

// Record is what a worker has noted of an execution, or of a pooled sandbox.
type Record struct {
	Processes evidence.Sandbox
	Cgroups   []string
}

func readRecord(dir string) (r Record, err error) {
	data, err := os.ReadFile(filepath.Join(dir, "record.json"))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	return r, err
}

// Pool returns the records of the pooled sandboxes that have booted, and of those that are booting.
func (p *Process) Pool() (ready, booting []Record) {
	entries, _ := os.ReadDir(filepath.Join(p.Dir, "pool")) // it may keep none
	for _, entry := range entries {
		if r, _ := readRecord(filepath.Join(p.Dir, "pool", entry.Name())); r.Processes.Bridge.PID != 0 {
			ready = append(ready, r)
		} else {
			booting = append(booting, r)
		}
	}
	return ready, booting
}

// KillHosts ends the sandboxes that a process which has stopped has left running.
func (p *Process) KillHosts() {
	for _, r := range slices.Concat(p.Pool()) {
		_ = cgroup.Remove(r.Cgroups) // their hosts have ended with it
	}
	left, _ := os.ReadDir(p.ExecutionDir("")) // it may have had no worker
	for _, entry := range left {
		if processes, _ := p.Processes(entry.Name()); processes.Bridge.Exists() {
			_ = syscall.Kill(processes.Bridge.PID, syscall.SIGKILL) // it may have just ended
		}
	}
}

// Family returns a process with all its descendants.
func Family(pid int) []int {
	children := map[int][]int{}
	statuses, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range statuses {
		var child, parent int
		status, _ := os.ReadFile(name) // it may have just ended
		if end := bytes.LastIndexByte(status, ')'); end > 0 {
			child, _ = strconv.Atoi(filepath.Base(filepath.Dir(name)))
			parent, _ = strconv.Atoi(strings.Fields(string(status[end+1:]))[1])
			children[parent] = append(children[parent], child)
		}
	}
	family := []int{pid}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	return family
}
