//go:build linux

// Package piped starts Chromium with the host at the other end of its debugging pipe.
package piped

import (
	"errors"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// The descriptors that Chromium reads commands from, and writes answers to.
const input, output = 3, 4

// Run takes an abstract socket's name, programs with colons between them, and their arguments. It becomes
// the first program that exists, once it has the one connection that the socket will ever accept.
func Run(args []string) error {
	if len(args) < 2 {
		return errors.New("this program is started by the browser's driver")
	}
	program, err := find(strings.Split(args[1], ":"))
	if err != nil {
		return err
	}
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: "@" + args[0]}), unix.Listen(listener, 1)); err != nil {
		return err
	}
	conn, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	for errors.Is(err, unix.EINTR) {
		conn, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC)
	}
	if err == nil {
		// Copying a descriptor onto itself would fail.
		conn, err = unix.FcntlInt(uintptr(conn), unix.F_DUPFD_CLOEXEC, output+1)
	}
	if err == nil {
		err = errors.Join(unix.Dup3(conn, input, 0), unix.Dup3(conn, output, 0))
	}
	if err != nil {
		return err
	}
	return unix.Exec(program, append([]string{program}, args[2:]...), os.Environ())
}

func find(programs []string) (string, error) {
	for _, name := range programs {
		if program, err := exec.LookPath(os.ExpandEnv(name)); err == nil {
			return program, nil
		}
	}
	return "", errors.New("the template has no Chromium: install Debian's chromium, or set WRIT_CHROMIUM in the template to its path")
}
