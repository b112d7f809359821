package relay

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/writ-sandbox/writ/client"
)

// TerminalFD returns a stream's descriptor if the stream is a terminal.
func TerminalFD(stream any) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// inBackground reports whether the stream is a terminal that another job holds. Reading it would stop this process.
func inBackground(stream any) bool {
	fd, isTerminal := TerminalFD(stream)
	if !isTerminal {
		return false
	}
	foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	own, ownErr := unix.Getpgid(0)
	return err == nil && ownErr == nil && foreground != own
}

type terminal struct {
	in, out int
	saved   *term.State
	resized chan os.Signal
}

func findTerminal(stdin io.Reader, stdout io.Writer) *terminal {
	in, inIsTerminal := TerminalFD(stdin)
	out, outIsTerminal := TerminalFD(stdout)
	if !inIsTerminal || !outIsTerminal {
		return nil
	}
	return &terminal{in: in, out: out, resized: make(chan os.Signal, 1)}
}

func (t *terminal) take() (err error) {
	if t.saved, err = term.MakeRaw(t.in); err != nil {
		return fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	signal.Notify(t.resized, unix.SIGWINCH)
	return nil
}

func (t *terminal) restore() {
	signal.Stop(t.resized)
	_ = term.Restore(t.in, t.saved) // it may have hung up
}

func (t *terminal) size() client.Terminal {
	size, err := unix.IoctlGetWinsize(t.out, unix.TIOCGWINSZ)
	if err != nil || size.Row == 0 || size.Col == 0 {
		return client.Terminal{Rows: 24, Cols: 80}
	}
	return client.Terminal{Rows: size.Row, Cols: size.Col}
}

// describe asks for a terminal like this one.
func (t *terminal) describe(request *client.ExecRequest, stderr io.Writer) {
	_, stderrIsTerminal := TerminalFD(stderr)
	request.Terminal = new(t.size())
	request.Terminal.SeparateStderr = !stderrIsTerminal
	if kind := os.Getenv("TERM"); kind != "" {
		env := map[string]string{"TERM": kind}
		maps.Copy(env, request.Env)
		request.Env = env
	}
}

func (t *terminal) followSize(ctx context.Context, resumed <-chan struct{}, resize func(client.Terminal)) {
	for {
		select {
		case <-t.resized:
			resize(t.size())
		case <-resumed:
			// Programs draw their screen again only if its size changes.
			size := t.size()
			resize(client.Terminal{Rows: size.Rows, Cols: size.Cols + 1})
			resize(size)
		case <-ctx.Done():
			return
		}
	}
}

// In raw mode Ctrl-C is a key like any other, which shells and editors expect more than once.
// The way out is Ctrl-] three times in a row, as in systemd-nspawn.
const (
	escapeKey     = 0x1d
	escapePresses = 3
)

type keyboard struct {
	from    io.Reader
	presses int
}

func (k *keyboard) Read(buffer []byte) (int, error) {
	n, err := k.from.Read(buffer)
	for _, key := range buffer[:n] {
		if key != escapeKey {
			k.presses = 0
		} else if k.presses++; k.presses == escapePresses {
			return 0, abandoned{unix.SIGKILL}
		}
	}
	return n, err
}
