package templates

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
)

const (
	readyPatience = 5 * time.Minute
	readyPause    = 200 * time.Millisecond
)

// Launch runs a template's start command in a sandbox that could not have its memory, and returns when that is ready.
func (t *Templates) Launch(ctx context.Context, caller access.Caller, sandbox string, content store.Content) error {
	return t.launch(ctx, caller, sandbox, content, nil)
}

func (t *Templates) launch(ctx context.Context, caller access.Caller, sandbox string, content store.Content, log *log) error {
	started := &transcript{ctx: ctx, log: log}
	request := commands.Request{Argv: []string{content.Shell, "-c", content.Start}, Background: true, Tag: "start"}
	if _, err := t.Commands.Run(ctx, caller, sandbox, request, started); err != nil {
		return err
	}
	var following sync.WaitGroup
	defer following.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, readyPatience, fault.New(fault.Unavailable, "the template's ready command did not succeed within 5 minutes"))
	defer cancel()
	following.Go(func() {
		result, _ := t.Commands.Attach(ctx, caller, sandbox, started.command, 0, started) // the ready command meets the same failure
		if started.close(); result.Exit.GetCode() != 0 {
			fail(fault.New(fault.Invalid, "the template's start command ended with exit status %d", result.Exit.GetCode()))
		}
	})
	err := t.awaitReady(ctx, caller, sandbox, content)
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

func (t *Templates) awaitReady(ctx context.Context, caller access.Caller, sandbox string, content store.Content) error {
	request := commands.Request{Argv: []string{content.Shell, "-c", cmp.Or(content.Ready, "sleep 1")}}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(readyPause):
		}
		if result, err := t.Commands.Run(ctx, caller, sandbox, request, &transcript{}); err != nil || result.Exit.GetCode() == 0 {
			return err
		}
	}
}
