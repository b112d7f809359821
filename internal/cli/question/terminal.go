// Package question asks the person at a terminal that a sandbox has been writing to, and may have prepared.
package question

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// reset undoes what could hide, alter or answer a question. A full reset would wipe the scrollback of some terminals.
const reset = "\x18\x1b\\" + // end an unfinished sequence or string
	"\x1b[4i\x1b\x03\x1b<" + // leave the printer, Tektronix and VT52 modes
	"\x1b[?2026l" + // stop holding output back
	"\x1b[?1049l\x1b[?1047l\x1b[?47l" + // the main screen
	"\x1b[!p\x1b[0$}" + // a soft reset, and out of the status line
	"\x1b[?69l\x1b[?6l\x1b[r" + // no margins or scroll region
	"\x1b[?5l\x1b[?7h\x1b[?25h\x1b[2l\x1b[4l\x1b[20l" + // normal video, wrapping, cursor and keyboard
	"\x1b%G\x1b(B\x1b)B\x0f" + // UTF-8 and ASCII
	"\x1b[0m\x1b]8;;\x1b\\" + // no hidden text, colour or link
	"\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\\x1b]112\x1b\\" + // the terminal's own palette
	"\x1b_Ga=d\x1b\\" + // no image over the text
	"\x1b[?9l\x1b[?1000l\x1b[?1001l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?1015l\x1b[?1016l" + // no mouse reports
	"\x1b[?1004l\x1b[?2004l\x1b[?2031l\x1b[?2048l" + // nor of focus, paste, theme and size
	"\x1b[?1l\x1b>\x1b[>4;0m\x1b[=0;1u\x1b[?9001l" // keys as plain bytes

// Terminal is the controlling terminal, whatever the standard streams are.
type Terminal struct {
	file *os.File
	fd   int
}

// Open fails if there is no terminal, or if another job has it.
func Open() (*Terminal, error) {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	t := &Terminal{os.NewFile(uintptr(fd), "/dev/tty"), fd}
	foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	if own, ownErr := unix.Getpgid(0); err != nil || ownErr != nil || foreground != own {
		return nil, errors.Join(errors.New("another job has the terminal"), t.Close())
	}
	return t, nil
}

// Close lets go of the terminal.
func (t *Terminal) Close() error { return t.file.Close() }

// Columns is the terminal's width.
func (t *Terminal) Columns() int {
	columns, _ := t.size()
	return columns
}

func (t *Terminal) size() (columns, rows int) {
	columns, rows, err := term.GetSize(t.fd)
	if err != nil || columns == 0 || rows == 0 {
		return 80, 24
	}
	return columns, rows
}

// Write ends lines as raw mode needs.
func (t *Terminal) Write(text []byte) (int, error) {
	if _, err := t.file.Write(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Take gives use an empty screen in a known state. Afterwards it drops what was typed, and writes modes.
// Nothing else may use the terminal meanwhile.
func (t *Terminal) Take(modes string, use func()) error {
	// In raw mode Ctrl-C is an answer, and not a signal for the sandbox.
	saved, err := term.MakeRaw(t.fd)
	if err != nil {
		return err
	}
	defer term.Restore(t.fd, saved) //nolint:errcheck // it may have hung up
	// What the sandbox drew moves to the scrollback, where it cannot pass for part of the question.
	_, rows := t.size()
	if _, err := io.WriteString(t, reset+"\x1b[9999;1H"+strings.Repeat("\n", rows)+"\x1b[H\x1b[J"); err != nil {
		return err
	}
	use()
	t.discardInput(typingPause)
	_, err = io.WriteString(t, modes)
	return err
}

const (
	// replyPause outlasts a terminal's replies to queries, and typingPause the gap between two keys.
	replyPause  = 150 * time.Millisecond
	typingPause = 500 * time.Millisecond
	// longestDiscard keeps input that never stops from holding the question back.
	longestDiscard = 3 * time.Second
)

// discardInput reads until nothing has come for a while.
func (t *Terminal) discardInput(pause time.Duration) {
	buffer := make([]byte, 4096)
	for end := time.Now().Add(longestDiscard); time.Now().Before(end); {
		if _, err := t.read(buffer, pause); err != nil {
			return
		}
	}
}

func (t *Terminal) read(buffer []byte, wait time.Duration) (int, error) {
	if err := t.file.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return 0, err
	}
	return t.file.Read(buffer)
}

func (t *Terminal) key(ctx context.Context) (byte, error) {
	const glance = 100 * time.Millisecond
	var key [1]byte
	for ctx.Err() == nil {
		if _, err := t.read(key[:], glance); !errors.Is(err, os.ErrDeadlineExceeded) {
			return key[0], err
		}
	}
	return 0, ctx.Err()
}
