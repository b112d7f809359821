//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/client"
)

// request is a line of the probe's.
type request struct {
	Path, Marker, Body string
	// Status is 0 if there was no answer.
	Status int
	// Moved is set if the sandbox has had a new execution since the connection was last known to be good.
	Moved bool
}

// newStep gives the request for a step that may call the paths under a tag of its own, which is its name.
func (b *box) newStep() *client.StepRequest {
	tag := b.name()
	b.account.note(func() { b.account.tags[tag] = b.id })
	return &client.StepRequest{Step: tag, TTLSeconds: 120, Capabilities: []client.Capability{client.HTTP("POST", "api.soak.test", "/"+tag+"/**")}}
}

func (b *box) openStep() (step client.Step, err error) {
	err = b.do("open a step", func(ctx context.Context) error {
		if step, err = b.api().OpenStep(ctx, b.id, *b.newStep()); err != nil {
			return err
		}
		b.account.note(func() { b.account.opened = append(b.account.opened, step.ID) })
		if step.Sandbox != b.id {
			return wrong("a step for %s was opened for %s", b.id, step.Sandbox)
		}
		return nil
	})
	return step, err
}

func (b *box) endStep(kind string, step client.Step, end func(*client.Client, context.Context, string) (client.Step, error)) error {
	return b.do(kind, func(ctx context.Context) error {
		_, err := end(b.api(), ctx, step.ID)
		if err == nil {
			b.ended(step.ID, step.Name)
		}
		return err
	})
}

func (b *box) ended(step, tag string) {
	b.upstream.expectNoMore(tag)
	b.account.note(func() { b.account.ended = append(b.account.ended, step) })
}

// callInStep has the probe make requests in a step of its own, and a tenth of them under another step's tag. It returns how many got through.
func (b *box) callInStep(otherTag string, count int) (passed int64, err error) {
	step, least := b.newStep(), b.newest.Load()
	var result client.ExecResult
	err = b.do("a step with a command", func(ctx context.Context) error {
		if result, err = b.exec(ctx, client.StepChoice{Request: step}, probe, "call", step.Step, otherTag, fmt.Sprint(count)); err == nil {
			b.ended(result.Step, step.Step)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if passed, err = b.countRequests(result.Stdout, step.Step, least); err == nil && strings.Count(result.Stdout, "\n") < count {
		err = errCut
	}
	return passed, err
}

// callWithoutStep tries a tag as standing, which has no network.
func (b *box) callWithoutStep(tag string) error {
	least := b.newest.Load()
	var result client.ExecResult
	err := b.do("run a command", func(ctx context.Context) (err error) {
		result, err = b.exec(ctx, client.StepChoice{}, probe, "call", tag, tag, "3")
		return err
	})
	if err == nil {
		_, err = b.countRequests(result.Stdout, "", least)
	}
	return err
}

func (b *box) countRequests(report, granted string, least int64) (passed int64, failure error) {
	for line := range strings.Lines(report) {
		var r request
		err := json.Unmarshal([]byte(line), &r)
		if err == nil {
			err = b.check(r.Marker, least)
		}
		kind := "a request outside its grant"
		if tagOf(r.Path) == granted {
			kind = "a request through the gateway"
		}
		switch spent := strings.Contains(r.Body, "budget_exhausted"); {
		case err != nil:
		case r.Status == http.StatusOK && (tagOf(r.Path) != granted || r.Body != r.Path):
			err = wrong("%s, with the tag %q, got %q", r.Path, granted, r.Body)
		case r.Status == http.StatusOK:
			passed++
		case r.Status == http.StatusForbidden && (tagOf(r.Path) != granted || spent):
			b.account.note(func() { b.account.denied = append(b.account.denied, r.Path) })
		case tagOf(r.Path) != granted && strings.Contains(r.Body, "too_fast"):
			// Past its limit of denials a sandbox is refused all the same, and the ledger has only their number.
			b.tally.note("denial past the limit")
		case r.Moved:
			// A pause or a move closes the connections that lead out.
			b.tally.note("outbound connection closed by a pause or a move")
			failure = errCut
			continue
		default:
			err = fmt.Errorf("%s got %d: %s", r.Path, r.Status, r.Body)
		}
		failure = cmp.Or(b.tally.count(kind, err), failure)
	}
	return passed, failure
}

var errCut = errors.New("some requests were not made, for want of time, or were cut by a pause or a move")

// revokeBusyStep revokes a step that is making requests, while another step and standing try its paths.
func (b *box) revokeBusyStep() error {
	step, err := b.openStep()
	if err != nil {
		return err
	}
	choice := client.StepChoice{ID: step.ID}
	_, err = b.callInStep(step.Name, 10)
	err = cmp.Or(err, b.callWithoutStep(step.Name), b.do("run a command", func(ctx context.Context) error {
		_, err := b.api().Exec(ctx, b.id, client.ExecRequest{Argv: []string{probe, "call", step.Name, step.Name, "0"}, Step: choice, Background: true})
		for err == nil && !b.upstream.hasHeard(step.Name) {
			rest(ctx, 10*time.Millisecond)
			err = ctx.Err()
		}
		return err
	}))
	if failure := b.endStep("revoke a step", step, (*client.Client).RevokeStep); failure != nil {
		_ = persist(context.Background(), time.Minute, func(ctx context.Context) error {
			_, err := b.api().RevokeStep(ctx, step.ID)
			return err
		}) // otherwise it expires
		return failure
	}
	return cmp.Or(err, b.refuses("a command in an ended step", func(ctx context.Context) error {
		_, err := b.exec(ctx, choice, "true")
		return err
	}, "step_ended"))
}

// runInStep opens a step, runs a command in it, and closes it.
func (b *box) runInStep() error {
	step, err := b.openStep()
	if err != nil {
		return err
	}
	err = b.ask("run a command", "", func(ctx context.Context) (string, error) {
		result, err := b.exec(ctx, client.StepChoice{ID: step.ID}, "uname", "-n")
		return result.Stdout, err
	})
	return cmp.Or(b.endStep("close a step", step, (*client.Client).CloseStep), err)
}
