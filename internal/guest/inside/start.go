//go:build linux

package inside

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/internal/guest/command"
	"github.com/writ-sandbox/writ/internal/guest/scope"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// start runs the command on the caller's own descriptors, so that no byte passes through the agent.
func (s *session) start(within *scope.Scope) (*scope.Process, error) {
	defer s.stdio.Close()
	account, err := within.Account("")
	if err != nil {
		return nil, err
	}
	launch := scope.Launch{
		Command: "inside-" + strings.ToLower(rand.Text()), Env: s.environment(within, account), Dir: string(s.call.GetCwd()),
		Account: account, Terminal: len(s.call.GetOnTerminal()) > 0,
	}
	for _, arg := range s.call.GetArgv() {
		launch.Argv = append(launch.Argv, string(arg))
	}
	if !path.IsAbs(launch.Dir) || within.Visit(account, func() error { return unix.Chdir(launch.Dir) }) != nil {
		tell(s.caller, &pb.InsideEvent{Note: fmt.Appendf(nil, "the step cannot see %.200q, so the command starts in %s", launch.Dir, account.Home)})
		launch.Dir, launch.Env["PWD"] = account.Home, account.Home
	}
	var master *os.File
	launch.Stdio = func() ([]uintptr, error) {
		files := []uintptr{uintptr(s.stdio[0]), uintptr(s.stdio[1]), uintptr(s.stdio[2])}
		if !launch.Terminal {
			return files, nil
		}
		opened, slave, err := command.OpenTerminal(&pb.Terminal{Rows: s.call.GetRows(), Cols: s.call.GetCols()}, account.ID)
		if err != nil {
			return nil, err
		}
		master, s.stdio = opened, append(s.stdio, slave)
		for _, fd := range s.call.GetOnTerminal() {
			files[fd] = uintptr(slave)
		}
		return files, nil
	}
	process, err := within.Start(launch)
	if master != nil {
		defer master.Close()
		if err == nil {
			tell(s.caller, &pb.InsideEvent{}, int(master.Fd()))
		}
	}
	return process, err
}

func (s *session) environment(within *scope.Scope, account scope.Account) map[string]string {
	env := map[string]string{}
	maps.Copy(env, within.Env)
	for _, setting := range s.call.GetEnv() {
		if name, value, ok := strings.Cut(string(setting), "="); ok {
			env[name] = value
		}
	}
	if env["USER"] != account.Name {
		env["HOME"], env["USER"], env["LOGNAME"] = account.Home, account.Name, account.Name
	}
	return env
}
