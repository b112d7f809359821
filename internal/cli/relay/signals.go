package relay

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Interrupted is the cause of a context that a signal ended.
type Interrupted struct{ Signal syscall.Signal }

func (i Interrupted) Error() string { return "interrupted by " + unix.SignalName(i.Signal) }

// ExitCode is what a shell would report.
func (i Interrupted) ExitCode() int { return 128 + int(i.Signal) }

// Signals keeps the process alive through the signals that would end it, so that it can clean up.
// While a command runs they are the command's. At any other time they end the context.
type Signals struct {
	caught, brokenPipes chan os.Signal
	cancel              context.CancelCauseFunc

	mu      sync.Mutex
	command chan<- syscall.Signal
}

// CatchSignals catches signals until Release.
func CatchSignals(parent context.Context) (context.Context, *Signals) {
	ctx, cancel := context.WithCancelCause(parent)
	s := &Signals{caught: make(chan os.Signal, signalBacklog), brokenPipes: make(chan os.Signal, 1), cancel: cancel}
	signal.Notify(s.caught, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		signal.Notify(s.caught, unix.SIGHUP)
	}
	// With this, a write to a closed standard output fails instead of ending the process.
	signal.Notify(s.brokenPipes, unix.SIGPIPE)
	go func() {
		for caught := range s.caught {
			if number, ok := caught.(syscall.Signal); ok {
				s.dispatch(number)
			}
		}
	}()
	return ctx, s
}

const signalBacklog = 16

func (s *Signals) dispatch(number syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.command == nil {
		s.cancel(Interrupted{number})
		return
	}
	select {
	case s.command <- number:
	default: // a flood coalesces, as it does in the kernel
	}
}

func (s *Signals) divert(command chan<- syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.command = command
}

// Release gives the signals their usual effect again.
func (s *Signals) Release() {
	signal.Stop(s.caught)
	signal.Stop(s.brokenPipes)
	close(s.caught)
	s.cancel(nil)
}
