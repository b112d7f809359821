//go:build linux

package cli_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// terminal is a process on a real pseudo-terminal.
type terminal struct {
	*process
	master, slave *os.File
	before        unix.Termios
}

// onTerminal puts standard error on the terminal too, if stderr is nil.
func (u *user) onTerminal(stderr io.Writer, args ...string) *terminal {
	master, slave, err := pty.Open()
	must(u.t, err)
	u.t.Cleanup(func() { slave.Close(); master.Close() })
	t := &terminal{process: &process{Cmd: u.writ(args...), t: u.t}, master: master, slave: slave}
	t.before = t.modes()
	t.resize(30, 100)
	if stderr == nil {
		stderr = slave
	}
	t.Stdin, t.Stdout, t.Stderr = slave, slave, stderr
	t.Env, t.SysProcAttr = append(t.Env, "TERM=vt220"), &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(u.t, t.Start())
	go func() { _, _ = io.Copy(t.process, master) }()
	return t
}

func (t *terminal) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(t.slave.Fd()), unix.TCGETS)
	must(t.t, err)
	return *modes
}

func (t *terminal) resize(rows, cols uint16) {
	must(t.t, pty.Setsize(t.master, &pty.Winsize{Rows: rows, Cols: cols}))
}

func (t *terminal) press(keys string) {
	_, err := t.master.WriteString(keys)
	must(t.t, err)
}

func (t *terminal) expectRestoredAfterExit(status int) {
	t.t.Helper()
	t.expectExit(status)
	if after := t.modes(); after != t.before {
		t.t.Errorf("the terminal's modes went from %+v to %+v", t.before, after)
	}
}

func TestCommandGetsTheTerminal(t *testing.T) {
	screen := newUser(t).onTerminal(nil, "run", "sh", "-c", `test -t 2 && echo "$TERM $(stty size)"; read line; echo "read $line"; exit 3`)
	screen.expect("vt220 30 100")
	if screen.modes().Lflag&unix.ICANON != 0 {
		t.Error("the terminal is not in raw mode")
	}
	screen.press("hello\r")
	screen.expect("read hello")
	screen.expectRestoredAfterExit(3)
}

func TestResizeIsSignalled(t *testing.T) {
	screen := newUser(t).onTerminal(nil, "run", "sh", "-c", `trap 'stty size; exit' WINCH;`+idle)
	screen.expect("ready")
	screen.resize(41, 133)
	screen.expect("41 133")
	screen.expectRestoredAfterExit(0)
}

func TestControlCInterrupts(t *testing.T) {
	screen := newUser(t).onTerminal(nil, "run", "sh", "-c", idle)
	screen.expect("ready")
	screen.press("\x03")
	screen.expectRestoredAfterExit(130)
}

func TestEscapeKeyKills(t *testing.T) {
	u := newUser(t)
	screen := u.onTerminal(nil, "run", "sh", "-c", `trap '' INT;`+idle)
	screen.expect("ready")
	screen.press("\x1d\x1d\x1d")
	screen.expectRestoredAfterExit(137)
	u.expectNothingLeft()
}

func TestTerminalIsRestoredWhenWritFails(t *testing.T) {
	newUser(t).onTerminal(nil, "run", "--user", "root", "true").expectRestoredAfterExit(125)
}

func TestRedirectedStderrStaysOffTheTerminal(t *testing.T) {
	var stderr strings.Builder
	screen := newUser(t).onTerminal(&stderr, "run", "sh", "-c", "echo aside >&2; test -t 1 && echo shown")
	screen.expect("shown")
	screen.expectRestoredAfterExit(0)
	if !strings.Contains(stderr.String(), "aside\n") || strings.Contains(screen.String(), "aside") {
		t.Errorf("stderr has %q, and the terminal %q", stderr.String(), screen)
	}
}

func TestShellSurvivesControlC(t *testing.T) {
	u := newUser(t)
	u.serve()
	screen := u.onTerminal(nil, "shell", u.output("sandbox", "create"))
	for _, round := range []string{"1", "2"} {
		screen.press("sh -c 'echo round $((" + round + ")); exec sleep 1000'\r")
		screen.expect("round " + round)
		screen.press("\x03")
		eventually(func() bool {
			_, since, _ := strings.Cut(screen.String(), "round "+round)
			return strings.Contains(since, "$ ")
		})
	}
	screen.press("exit 4\r")
	screen.expectRestoredAfterExit(4)
}

func TestSecretPromptHidesTheValue(t *testing.T) {
	u := newUser(t)
	u.serve()
	abandoned := u.onTerminal(nil, "secret", "put", "abandoned")
	abandoned.expect("not shown")
	abandoned.press("half\x03")
	abandoned.expectRestoredAfterExit(1)

	screen := u.onTerminal(nil, "secret", "put", "billing")
	screen.expect("not shown")
	screen.press("hunter2\r")
	screen.expect("is stored")
	screen.expectRestoredAfterExit(0)
	if listed := u.output("secret", "list"); strings.Contains(screen.String(), "hunter2") || strings.Contains(listed, "abandoned") {
		t.Errorf("the terminal showed %q, and the secrets are\n%s", screen, listed)
	}
}

func TestAScreenshotStaysOffTheTerminal(t *testing.T) {
	file := filepath.Join(t.TempDir(), "run.jsonl")
	must(t, os.WriteFile(file, []byte(`{"seq":1,"kind":"denial","app":"xterm","screenshot":"/9j/4AAQ"}`+"\n"), 0o600))
	screen := newUser(t).onTerminal(nil, "ledger", "export", file)
	screen.expect(`"app":"xterm","screenshot":"(left out on a terminal`)
	if screen.expectExit(0); strings.Contains(screen.String(), "/9j/") {
		t.Errorf("the terminal got %s", screen)
	}
}
