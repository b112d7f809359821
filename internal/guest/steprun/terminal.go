//go:build linux

package steprun

import (
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/writ-sandbox/writ/internal/wire/pb"
)

// offerTerminal asks for a terminal if this is a foreground job on one. The
// caller's own cannot be the controlling terminal of the command's session too.
func offerTerminal(call *pb.InsideCall) {
	foreground, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	if err != nil || int(foreground) != unix.Getpgrp() || !term.IsTerminal(unix.Stdout) {
		return
	}
	call.OnTerminal = []uint32{0, 1}
	if term.IsTerminal(unix.Stderr) {
		call.OnTerminal = append(call.OnTerminal, 2)
	}
	if size, err := unix.IoctlGetWinsize(unix.Stdin, unix.TIOCGWINSZ); err == nil {
		call.Rows, call.Cols = uint32(size.Row), uint32(size.Col)
	}
}

// relayTerminal joins the caller's terminal to the command's. Call finish once the command has ended.
func relayTerminal(fd int) (finish func(), err error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	before, err := term.MakeRaw(unix.Stdin)
	if err != nil {
		return nil, err
	}
	master := os.NewFile(uintptr(fd), "terminal")
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		for ok := true; ok; _, ok = <-resized {
			if size, err := unix.IoctlGetWinsize(unix.Stdin, unix.TIOCGWINSZ); err == nil {
				_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) // the old size is the worst of it
			}
		}
	}()
	// Either copy fails only when a terminal has gone, which the command's end or a hang-up reports.
	copied := make(chan struct{})
	go func() { _, _ = io.Copy(master, os.Stdin) }()
	go func() {
		defer close(copied)
		_, _ = io.Copy(os.Stdout, master)
	}()
	return func() {
		_ = master.SetReadDeadline(time.Now())
		<-copied
		rest := make([]byte, 32<<10)
		for n, _ := unix.Read(fd, rest); n > 0; n, _ = unix.Read(fd, rest) {
			_, _ = os.Stdout.Write(rest[:n])
		}
		_ = term.Restore(unix.Stdin, before)
	}, nil
}
