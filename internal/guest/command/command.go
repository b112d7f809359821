//go:build linux

// Package command runs commands in the guest, each in one step's scope.
package command

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// lateOutput is how long a command's end waits for output of processes that it left behind.
const lateOutput = 100 * time.Millisecond

// Exit codes, as a shell gives them.
const (
	cannotExecute = 126
	notFound      = 127
	bySignal      = 128
)

type command struct {
	id, tag, cwd string
	argv         []string
	scope        *scope.Scope
	output       *output
	streams      stdio
	// process is nil if the program could not be started.
	process *scope.Process
	// inputTurn holds a token while input is being written, which keeps writes in order.
	inputTurn chan struct{}
	writers   []*writer
	timedOut  atomic.Bool
}

func newCommand(s *scope.Scope, request *pb.RunRequest) *command {
	return &command{
		id: request.GetCommand(), tag: request.GetTag(), cwd: request.GetCwd(), argv: request.GetArgv(),
		scope: s, output: newOutput(), inputTurn: make(chan struct{}, 1),
	}
}

func (c *command) start(request *pb.RunRequest, sandboxEnv map[string]string) error {
	account, err := c.scope.Account(request.GetUser())
	if err != nil {
		return err
	}
	env := map[string]string{"HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name}
	if request.GetTerminal() != nil {
		env["TERM"] = "xterm-256color"
	}
	for _, more := range []map[string]string{sandboxEnv, c.scope.Env, request.GetEnv()} {
		maps.Copy(env, more)
	}
	dir := cmp.Or(request.GetCwd(), account.Dir)
	if !path.IsAbs(dir) {
		dir = path.Join(account.Home, dir)
	}
	c.process, err = c.scope.Start(scope.Launch{
		Command: c.id, Argv: c.argv, Env: env, Dir: dir, Account: account, Terminal: request.GetTerminal() != nil,
		Stdio: func() ([]uintptr, error) { return c.streams.open(request.GetTerminal(), account.ID) },
	})
	c.streams.closeChildEnds()
	if err != nil {
		c.streams.close()
		return c.failLikeShell(err)
	}
	c.inputTurn <- struct{}{}
	go func() {
		defer func() { <-c.inputTurn }()
		_, _ = c.writeInput(request.GetStdin(), !request.GetKeepStdin() && !c.streams.terminal) // a command need not read it
	}()
	go c.supervise(time.Duration(request.GetTimeoutMs()) * time.Millisecond)
	return nil
}

// failLikeShell turns a program that cannot be started into a command that failed.
func (c *command) failLikeShell(err error) error {
	code, message, ok := ShellFailure(err)
	if !ok {
		return err
	}
	c.output.append([]byte(message+"\n"), true)
	c.output.finish(&pb.Exit{Code: code})
	return nil
}

// ShellFailure returns what a shell would make of an error, if it is that of a program which cannot be started.
func ShellFailure(err error) (code int32, message string, ok bool) {
	failure, ok := errors.AsType[*exec.Error](err)
	switch {
	case !ok:
		return 0, "", false
	case errors.Is(err, fs.ErrNotExist):
		return notFound, failure.Name + ": command not found", true
	}
	return cannotExecute, failure.Name + ": " + failure.Err.Error(), true
}

func (c *command) supervise(timeout time.Duration) {
	var copying sync.WaitGroup
	for i, stream := range []*os.File{c.streams.stdout, c.streams.stderr} {
		if stream != nil {
			copying.Add(1)
			go pump(stream, c.output, i == 1, copying.Done)
		}
	}
	status := c.awaitExit(timeout)
	exit := &pb.Exit{Code: int32(status.ExitStatus())}
	if status.Signaled() {
		exit.Code, exit.Signalled = bySignal+int32(status.Signal()), true
		exit.TimedOut, exit.StepEnded = c.timedOut.Load(), c.scope.Context().Err() != nil
	}
	deadline := time.Now()
	if empty := c.process.Tree.Release(); !empty {
		deadline = deadline.Add(lateOutput)
	}
	// A stream that has ended already refuses the deadline.
	_, _ = c.streams.stdout.SetReadDeadline(deadline), c.streams.stderr.SetReadDeadline(deadline)
	copying.Wait()
	c.streams.input.Close()
	c.output.finish(exit)
}

func (c *command) awaitExit(timeout time.Duration) unix.WaitStatus {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case status := <-c.process.Exited:
		return status
	case <-expired:
		c.timedOut.Store(true)
		_ = c.signal(unix.SIGKILL) // if this fails, the step's end still kills it
		return <-c.process.Exited
	}
}

func (c *command) signal(sig unix.Signal) error {
	switch {
	case c.process == nil:
	case sig == unix.SIGKILL:
		return c.process.Tree.Kill()
	default:
		c.process.Signal(sig)
	}
	return nil
}

func (c *command) info() *pb.CommandInfo {
	info := &pb.CommandInfo{Command: c.id, Step: c.scope.Step, Argv: c.argv, Exit: c.output.result(), Tag: c.tag, Offset: c.output.length()}
	if len(c.cwd) <= maxListedArgv {
		info.Cwd = c.cwd
	}
	if c.process != nil {
		info.Pid = int32(c.process.PID)
	}
	return info
}
