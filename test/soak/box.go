//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/writ-sandbox/writ/client"
)

// box is one sandbox.
type box struct {
	*soak
	account *account
	id      string
	// newest is the highest generation that any reply has shown.
	newest atomic.Int64
}

func (b *box) api() *client.Client { return b.account.tenant.api.Load() }

// open starts a run, whose requests are budgeted unless that is nil, and a sandbox in it.
func (s *soak) open(t *tenant, requests *int64) (b *box, err error) {
	a := newAccount(t, requests)
	err = s.do("start a run", func(ctx context.Context) error {
		run, err := t.api.Load().CreateRun(ctx, client.RunRequest{Policy: "soak", Budget: client.Budget{Requests: requests}})
		a.run = run.ID
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.accounts = append(s.accounts, a)
	s.mu.Unlock()
	return s.make("create", a, func(ctx context.Context) (client.Sandbox, error) {
		return t.api.Load().CreateSandbox(ctx, client.SandboxRequest{Run: a.run, LifetimeSeconds: 6 * 3600, ResumeOnDemand: true})
	})
}

func (s *soak) make(kind string, a *account, create func(context.Context) (client.Sandbox, error)) (*box, error) {
	b := &box{soak: s, account: a}
	return b, s.do(kind, func(ctx context.Context) error {
		sandbox, err := create(ctx)
		if b.id = sandbox.ID; err != nil {
			return err
		}
		return b.check(markerOf(sandbox), 1)
	})
}

func (b *box) fork() (*box, error) {
	return b.make("fork", b.account, func(ctx context.Context) (client.Sandbox, error) {
		return b.api().Fork(ctx, b.id, client.Placement{})
	})
}

func (b *box) delete() error {
	return b.do("delete", func(ctx context.Context) error { return b.api().DeleteSandbox(ctx, b.id) })
}

func markerOf(sandbox client.Sandbox) string {
	return fmt.Sprint(sandbox.ID, "-", sandbox.Execution.Generation)
}

func parseMarker(marker string) (e execution) {
	sandbox, number, _ := strings.Cut(marker, "-")
	generation, _ := strconv.ParseInt(number, 10, 64) // none is 0
	return execution{sandbox, generation}
}

// check takes a reply's marker. It must be this sandbox's, and no older than the newest when the call was made.
func (b *box) check(marker string, least int64) error {
	from := parseMarker(marker)
	if from.sandbox != b.id || from.generation < least {
		return wrong("%q answered for %s, which had reached generation %d", marker, b.id, least)
	}
	for newest := b.newest.Load(); newest < from.generation && !b.newest.CompareAndSwap(newest, from.generation); {
		newest = b.newest.Load()
	}
	b.account.note(func() { b.account.executions[from] = true })
	return nil
}

// ask is do for an operation whose reply is a marker, and then what it was told to echo.
func (b *box) ask(kind, echo string, operation func(context.Context) (string, error)) error {
	return b.do(kind, func(ctx context.Context) error {
		least := b.newest.Load()
		reply, err := operation(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", b.id, err)
		}
		marker, echoed, _ := strings.Cut(strings.TrimSpace(reply), " ")
		if echoed != echo {
			return wrong("%s answered %q to %q", b.id, reply, echo)
		}
		return b.check(marker, least)
	})
}

// refuses is do for an operation that must fail with one of some codes.
func (b *box) refuses(kind string, operation func(context.Context) error, codes ...string) error {
	return b.do(kind, func(ctx context.Context) error {
		switch err := operation(ctx); {
		case err == nil:
			return wrong("%s did not refuse it", b.id)
		case !slices.Contains(codes, client.ErrorCode(err)):
			return err
		}
		return nil
	})
}

func (b *box) read(ctx context.Context, api *client.Client, path string) (string, error) {
	file, err := api.Files(b.id, "").Read(ctx, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func (b *box) readMarker() error {
	return b.ask("read a file", "", func(ctx context.Context) (string, error) { return b.read(ctx, b.api(), "/etc/hostname") })
}

// exec returns the output of a command that has succeeded.
func (b *box) exec(ctx context.Context, step client.StepChoice, argv ...string) (client.ExecResult, error) {
	result, err := b.api().Exec(ctx, b.id, client.ExecRequest{Argv: argv, Step: step})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%s ended with %+v: %s", argv[0], result.Exit, result.Stderr)
	}
	return result, err
}

func (b *box) runCommand() error {
	return b.ask("run a command", "", func(ctx context.Context) (string, error) {
		result, err := b.exec(ctx, client.StepChoice{}, "uname", "-n")
		return result.Stdout, err
	})
}

func (b *box) callPort(token string) error {
	path := "/" + b.name()
	return b.ask("call a port", path, func(ctx context.Context) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://8000-"+b.id+".localhost"+path, nil)
		if err != nil {
			return "", err
		}
		request.Header.Set("Writ-Port-Token", token)
		response, err := b.balancer.RoundTrip(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", response.Status, body)
		}
		if err == nil {
			b.account.note(func() { b.account.portCalls[b.id]++ })
		}
		return string(body), err
	})
}

func (b *box) intrude(stranger *tenant) error {
	return b.refuses("another tenant's call", func(ctx context.Context) error {
		_, err := b.read(ctx, stranger.api.Load(), "/etc/hostname")
		return err
	}, "not_found")
}
