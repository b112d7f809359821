package relay

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// Gate lets a relay be suspended in both directions, so that someone else has the terminal alone.
// A nil Gate is always open.
type Gate struct {
	mu      sync.Mutex
	changed sync.Cond
	passing int
	// dismiss ends the suspension, if there is one.
	dismiss context.CancelFunc
	closed  bool

	modes   modes
	resumed chan struct{}
}

// NewGate returns an open gate.
func NewGate() *Gate {
	g := &Gate{resumed: make(chan struct{}, 1)}
	g.changed.L = &g.mu
	return g
}

// Suspend calls use when no read or write is under way, and lets none start until it returns. The context
// of use ends early if the command ends or is signalled. modes sets the command's terminal modes again.
// It reports whether use was called, and is not for concurrent use.
func (g *Gate) Suspend(ctx context.Context, use func(ctx context.Context, modes string)) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { g.change(func() {}) })()
	defer g.change(func() { g.dismiss = nil })

	g.mu.Lock()
	g.dismiss = cancel
	for g.passing > 0 && ctx.Err() == nil {
		g.changed.Wait()
	}
	alone := !g.closed && ctx.Err() == nil
	g.mu.Unlock()
	if alone {
		use(ctx, g.modes.String())
		select {
		case g.resumed <- struct{}{}:
		default:
		}
	}
	return alone
}

func (g *Gate) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	apply()
	g.changed.Broadcast()
}

// pass does something between suspensions.
func (g *Gate) pass(do func()) {
	if g != nil {
		g.change(func() {
			for g.dismiss != nil {
				g.changed.Wait()
			}
			g.passing++
		})
		defer g.change(func() { g.passing-- })
	}
	do()
}

// interrupt ends a suspension, and with final prevents any other.
func (g *Gate) interrupt(final bool) {
	if g == nil {
		return
	}
	g.change(func() {
		g.closed = g.closed || final
		if g.dismiss != nil {
			g.dismiss()
		}
	})
}

func (g *Gate) resumptions() <-chan struct{} {
	if g == nil {
		return nil
	}
	return g.resumed
}

// Writer returns a writer that waits during a suspension. Any stream may lead to the terminal, through a pipe too.
func (g *Gate) Writer(to io.Writer) io.Writer {
	if g == nil {
		return to
	}
	_, isTerminal := TerminalFD(to)
	return gatedWriter{g, to, isTerminal}
}

type gatedWriter struct {
	gate       *Gate
	to         io.Writer
	isTerminal bool
}

func (w gatedWriter) Write(data []byte) (n int, err error) {
	w.gate.pass(func() {
		if w.isTerminal {
			w.gate.modes.observe(data)
		}
		n, err = w.to.Write(data)
	})
	return n, err
}

func (g *Gate) reader(from io.Reader) io.Reader {
	if g == nil {
		return from
	}
	fd, isTerminal := TerminalFD(from)
	return gatedReader{g, from, fd, isTerminal}
}

type gatedReader struct {
	gate       *Gate
	from       io.Reader
	fd         int
	isTerminal bool
}

// Read never waits inside a read of a terminal, where it would take the keys that are meant for someone else.
func (r gatedReader) Read(buffer []byte) (n int, err error) {
	if !r.isTerminal {
		n, err = r.from.Read(buffer)
		r.gate.pass(func() {})
		return n, err
	}
	const forever = -1
	for ready := false; !ready && err == nil; {
		if _, err = r.poll(forever); err != nil {
			break
		}
		r.gate.pass(func() {
			if ready, err = r.poll(0); ready {
				n, err = r.from.Read(buffer)
			}
		})
	}
	return n, err
}

func (r gatedReader) poll(milliseconds int) (bool, error) {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(r.fd), Events: unix.POLLIN}}, milliseconds)
	if errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return n > 0, err
}
