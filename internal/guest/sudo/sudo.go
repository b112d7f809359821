//go:build linux

// Package sudo is a small sudo for templates that have none that works: the
// machine's own is not root's, and has no configuration, inside the sandbox.
package sudo

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"syscall"

	"github.com/writ-sandbox/writ/internal/guest/view"
	"github.com/writ-sandbox/writ/internal/wire/layout"
)

// elevator is a set-user-ID copy of env, which is far smaller than the agent.
// It does nothing for a step without root, whose processes can gain no privileges.
const elevator = layout.Dir + "/elevate/env"

// elevated marks the second pass, after the elevator.
const elevated = "WRIT_SUDO"

// Install puts the elevator in place, unless it came with a snapshot's files.
func Install() error {
	if _, err := os.Lstat(elevator); err == nil {
		return nil
	}
	const env = "/usr/bin/env"
	if info, err := os.Stat(env); err != nil || !info.Mode().IsRegular() || !view.IsOwn(env) {
		return nil // an image without it has no sudo
	}
	program, err := os.ReadFile(env)
	if err != nil {
		return err
	}
	return errors.Join(os.Mkdir(path.Dir(elevator), 0o755), os.WriteFile(elevator, program, 0o755), os.Chmod(elevator, os.ModeSetuid|0o755))
}

// Run replaces the process with the command, and returns only an error.
func Run(args []string) error {
	if os.Geteuid() != 0 {
		if os.Getenv(elevated) != "" {
			return errors.New("this step does not hold the root capability")
		}
		return syscall.Exec(elevator, slices.Concat([]string{"env", elevated + "=1", layout.BinDir + "/sudo"}, args), os.Environ())
	}
	flags := flag.NewFlagSet("sudo", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	name := flags.String("u", "root", "")
	shell, login, validate := flags.Bool("s", false, ""), flags.Bool("i", false, ""), flags.Bool("v", false, "")
	for _, always := range []string{"E", "H", "n", "S", "k", "preserve-env", "non-interactive"} {
		flags.Bool(always, false, "")
	}
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w (this sudo takes -u, -s, -i, -v, -E, -H, -n, -S and -k)", err)
	}
	argv := flags.Args()
	switch {
	case *validate:
		argv = []string{"true"}
	case len(argv) > 0:
	case *login:
		argv = []string{"bash", "-l"}
	case *shell:
		argv = []string{"bash"}
	default:
		return errors.New("usage: sudo [-u USER] COMMAND")
	}
	if err := become(*name); err != nil {
		return err
	}
	// env sets NAME=VALUE arguments and searches PATH, as sudo does.
	return syscall.Exec("/usr/bin/env", append([]string{"sudo", "--"}, argv...), os.Environ())
}

func become(name string) error {
	account, err := user.Lookup(name)
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return errors.Join(
		os.Unsetenv(elevated), os.Setenv("SUDO_USER", os.Getenv("USER")), os.Setenv("HOME", account.HomeDir),
		os.Setenv("USER", name), os.Setenv("LOGNAME", name), syscall.Setresgid(gid, gid, gid), syscall.Setresuid(uid, uid, uid),
	)
}
