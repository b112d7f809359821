// Package relay makes a command in a sandbox behave like a local one: it joins the
// command to this process's streams, signals and terminal.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writ-sandbox/writ/client"
)

// killPatience bounds the wait for a kill to be confirmed. Dropping the stream kills too, but says nothing.
const killPatience = 5 * time.Second

// Relay joins commands of one sandbox to local streams.
type Relay struct {
	Client         *client.Client
	Sandbox        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Signals        *Signals
	// Gate, if it is set, can suspend the relay. It serves one command.
	Gate *Gate
}

// Result is a command and how it ended.
type Result struct {
	Command client.Command
	Exit    client.Exit
}

// session is one running command.
type session struct {
	Relay
	command client.Command
	// Each goroutine sends at most once, and neither channel fills.
	exited chan client.Exit
	failed chan error
}

// abandoned asks for the command to be killed, and reported as ended by a signal.
type abandoned struct{ as syscall.Signal }

func (abandoned) Error() string { return "the command was abandoned" }

// Run runs a command to its end, with a terminal if Stdin and Stdout are one.
// It may leave a goroutine in a read of Stdin, which nothing can interrupt.
func (r Relay) Run(ctx context.Context, request client.ExecRequest) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if inBackground(r.Stdin) {
		r.Stdin = strings.NewReader("")
	}
	request.KeepStdin = true
	screen := findTerminal(r.Stdin, r.Stdout)
	r.Stdin = r.Gate.reader(r.Stdin)
	if screen != nil {
		var err error
		if r.Gate.pass(func() { err = screen.take() }); err != nil {
			return Result{}, err
		}
		defer r.Gate.pass(screen.restore)
		screen.describe(&request, r.Stderr)
		r.Stdin = &keyboard{from: r.Stdin}
	}
	defer r.Gate.interrupt(true)
	r.Stdout, r.Stderr = r.Gate.Writer(r.Stdout), r.Gate.Writer(r.Stderr)
	stream, err := r.Client.ExecStream(ctx, r.Sandbox, request)
	if err != nil {
		return Result{}, err
	}
	defer stream.Close()
	first, err := stream.Next()
	if err != nil {
		return Result{}, err
	}
	if first.Started == nil {
		return Result{}, errors.New("the server did not say that the command started")
	}
	s := &session{Relay: r, command: *first.Started, exited: make(chan client.Exit, 1), failed: make(chan error, 2)}
	go s.copyOutput(ctx, stream)
	go s.copyInput(ctx, screen != nil)
	if screen != nil {
		go screen.followSize(ctx, r.Gate.resumptions(), func(size client.Terminal) {
			_ = r.Client.Resize(ctx, r.Sandbox, s.command.ID, size) // the command may have ended
		})
	}
	exit, err := s.await(ctx)
	return Result{s.command, exit}, err
}

func (s *session) await(ctx context.Context) (client.Exit, error) {
	caught, forwarded := make(chan syscall.Signal, signalBacklog), make(chan syscall.Signal, signalBacklog)
	s.Signals.divert(caught)
	defer s.Signals.divert(nil)
	// Forwarding keeps their order, and a server that hangs must not stop the second interrupt.
	defer close(forwarded)
	go func() {
		for number := range forwarded {
			_ = s.signal(ctx, number) // the command may have ended
		}
	}()
	interrupted := false
	for {
		select {
		case exit := <-s.exited:
			return exit, nil
		case <-ctx.Done():
			return client.Exit{}, context.Cause(ctx)
		case err := <-s.failed:
			if end, ok := errors.AsType[abandoned](err); ok {
				return s.kill(ctx, end.as), nil
			}
			return client.Exit{}, err
		case number := <-caught:
			s.Gate.interrupt(false) // the command's exit would wait behind its output
			if number == unix.SIGINT && interrupted {
				return s.kill(ctx, unix.SIGKILL), nil
			}
			interrupted = interrupted || number == unix.SIGINT
			if len(forwarded) < cap(forwarded) {
				forwarded <- number
			}
		}
	}
}

func (s *session) kill(ctx context.Context, as syscall.Signal) client.Exit {
	ctx, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	_ = s.signal(ctx, unix.SIGKILL)
	return client.Exit{ExitCode: Interrupted{as}.ExitCode()}
}

// signal goes by name, since numbers differ between this machine and the guest.
func (s *session) signal(ctx context.Context, number syscall.Signal) error {
	return s.Client.Signal(ctx, s.Sandbox, s.command.ID, strings.TrimPrefix(unix.SignalName(number), "SIG"))
}

func (s *session) copyOutput(ctx context.Context, stream *client.Stream[client.CommandEvent]) {
	outlets := map[bool]*outlet{false: {to: s.Stdout}, true: {to: s.Stderr}}
	for {
		event, err := stream.Next()
		switch {
		case err != nil && client.ErrorCode(err) == "":
			err = fmt.Errorf("the connection was lost before the command ended: %w", err)
		case event.Exit != nil:
			s.exited <- *event.Exit
			return
		case event.Output != nil:
			err = outlets[event.Output.Stderr].write(event.Output.Data, func() { _ = s.signal(ctx, unix.SIGPIPE) })
		}
		if err != nil {
			s.failed <- err
			return
		}
	}
}

// pipeGrace is how long a command may go on writing once nobody reads.
// It cannot be given EPIPE, so one that ignores SIGPIPE might never stop.
const pipeGrace = time.Second

// outlet is a local stream whose reader may go away.
type outlet struct {
	to       io.Writer
	brokenAt time.Time
}

func (o *outlet) write(data []byte, onBreak func()) error {
	if !o.brokenAt.IsZero() {
		if time.Since(o.brokenAt) > pipeGrace {
			return abandoned{unix.SIGPIPE}
		}
		return nil
	}
	_, err := o.to.Write(data)
	if errors.Is(err, unix.EPIPE) {
		onBreak()
		o.brokenAt = time.Now()
		return nil
	}
	return err
}

const inputChunk = 256 << 10

// copyInput reads no more until the command has taken what was read.
func (s *session) copyInput(ctx context.Context, hasTerminal bool) {
	buffer := make([]byte, inputChunk)
	for {
		n, err := s.Stdin.Read(buffer)
		// A terminal that hangs up gives EIO.
		end := errors.Is(err, io.EOF) || errors.Is(err, os.ErrClosed) || hasTerminal && errors.Is(err, unix.EIO)
		if err != nil && !end {
			s.failed <- err
			return
		}
		switch err := s.Client.SendInput(ctx, s.Sandbox, s.command.ID, buffer[:n], end); client.ErrorCode(err) {
		case "conflict", "not_found", "step_ended", "sandbox_ended":
			return // it takes no more, and its stream will say how it ended
		default:
			if err != nil {
				s.failed <- fmt.Errorf("send standard input: %w", err)
			}
			if err != nil || end {
				return
			}
		}
	}
}
