package cli

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/cli/display"
	"github.com/writ-sandbox/writ/internal/cli/question"
	"github.com/writ-sandbox/writ/internal/cli/relay"
)

// relistPause spaces the calls that return at once, because something that was announced still waits.
const relistPause = 250 * time.Millisecond

// questioner puts the escalations of a writ run to the person who started it, one at a time.
type questioner struct {
	approver         *client.Client
	gate             *relay.Gate
	notes            *display.Printer
	stderrIsTerminal bool
}

func (a *app) askAboutEscalations(ctx context.Context, approver *client.Client, gate *relay.Gate) (stop func()) {
	q := &questioner{approver: approver, gate: gate, notes: display.To(gate.Writer(a.Stderr))}
	_, q.stderrIsTerminal = relay.TerminalFD(a.Stderr)
	return inBackground(ctx, q.watch)
}

// inBackground runs work until stop, which waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	var working sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	working.Go(func() { work(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}

func (q *questioner) watch(ctx context.Context) {
	seen, warned := map[string]bool{}, false
	for ctx.Err() == nil {
		waiting, err := q.approver.Escalations(ctx, client.MaxWait)
		if err != nil && ctx.Err() == nil && !warned {
			warned = true
			q.notes.Linef("writ: cannot see what waits for approval: %v", err)
		}
		for _, step := range waiting.Items {
			if !seen[step.ID] {
				seen[step.ID] = true
				q.raise(ctx, step)
				break // the rest may have been decided meanwhile
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(relistPause):
		}
	}
}

func (q *questioner) raise(ctx context.Context, step client.Step) {
	terminal, err := question.Open()
	if err != nil || !q.stderrIsTerminal {
		announcePending(q.notes, step)
	}
	if err != nil {
		return
	}
	defer terminal.Close()
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	defer inBackground(ctx, func(ctx context.Context) {
		if decided, err := awaitDecision(ctx, q.approver, step); err == nil {
			withdraw(errors.New(verdict(decided)))
		}
	})()
	q.gate.Suspend(ctx, func(ctx context.Context, modes string) {
		err = terminal.Take(modes, func() { q.ask(ctx, terminal, step) })
	})
	if err != nil && q.stderrIsTerminal {
		announcePending(q.notes, step)
	}
}

func (q *questioner) ask(ctx context.Context, terminal *question.Terminal, step client.Step) {
	out := display.To(terminal)
	out.Linef("writ: the sandbox asks for more. It cannot see or use this terminal until you answer.")
	describeEscalation(out, step, terminal.Columns())
	approved, err := terminal.Confirm(ctx)
	if err != nil {
		if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, context.Canceled) {
			out.Linef("writ: the question is withdrawn: %v", cause)
		} else {
			out.Linef("writ: the question is withdrawn; while the step waits, writ approve %s decides it", step.ID)
		}
		return
	}
	// The decision itself withdraws the question, which must not cut its call short.
	ctx, cancel := cleanUpContext(ctx)
	defer cancel()
	if approved {
		step, err = q.approver.Approve(ctx, step.ID, client.Approval{})
	} else {
		step, err = q.approver.Deny(ctx, step.ID, client.Rejection{Reason: "denied at the terminal"})
	}
	if err != nil {
		out.Linef("writ: the answer was not taken: %v", err)
	} else {
		out.Linef("writ: %s", verdict(step))
	}
}
