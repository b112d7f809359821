// Command driver keeps a sandbox in use while it moves between two workers, and checks what its clients see.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
)

// patience only keeps a failure from hanging.
const patience = 30 * time.Second

// demo is one sandbox, and the service that its step calls.
type demo struct {
	*client.Client
	sandbox client.Sandbox
	// arrived counts the requests that the service got.
	arrived atomic.Int64
	// done is closed after the last move.
	done chan struct{}
}

func main() {
	moves := flag.Int("moves", 50, "how many times to move")
	flag.Parse()
	if err := run(context.Background(), *moves, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, moves int, workers []string) (err error) {
	if moves < 1 || len(workers) != 2 {
		return errors.New("it takes two workers' names, and at least one move")
	}
	d := &demo{done: make(chan struct{})}
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { d.arrived.Add(1) }))
	defer service.Close()
	if err := d.create(ctx, service.URL, workers[0]); err != nil {
		return err
	}
	clients, ctx := errgroup.WithContext(ctx)
	terminal, terminalErr := d.openTerminal(ctx)
	server, serverErr := d.startServer(ctx)
	watcher, watcherErr := d.watch(ctx)
	step, stepErr := d.openStep(ctx, int64(moves)*triesPerMove*3/4)
	if err := errors.Join(terminalErr, serverErr, watcherErr, stepErr); err != nil {
		return err
	}
	defer watcher.events.Close()
	clients.Go(func() error { return terminal.typeInto(ctx) })
	clients.Go(func() error { return terminal.readBack(ctx) })
	clients.Go(func() error { return server.poll(ctx) })
	clients.Go(func() error { return d.outlastStep(ctx) })

	fmt.Printf("Moving between %s and %s, %d times:\n", workers[0], workers[1], moves)
	var spans []span
	clients.Go(func() error {
		for i := 1; i <= moves; i++ {
			moved, err := d.move(ctx, workers[i%2])
			if err == nil {
				err = errors.Join(watcher.carriesOn(ctx, i), step.spend(ctx))
			}
			if err != nil {
				return fmt.Errorf("move %d: %w", i, err)
			}
			spans = append(spans, moved)
		}
		close(d.done)
		return step.verify(ctx)
	})
	if err := clients.Wait(); err != nil {
		return err
	}
	for _, held := range []string{
		fmt.Sprintf("the sandbox is in generation %d", d.sandbox.Execution.Generation+int64(moves)),
		fmt.Sprintf("the terminal got and gave back %d bytes, each once and in order", terminal.size),
		fmt.Sprintf("all %d requests to the HTTP server were answered, each served once", len(server.waits)),
		`the watcher said "missed" after each move, and saw the next change`,
		fmt.Sprintf("the step kept its deadline, and exactly %d of its %d requests got through", step.limit, step.tries),
		"a short step ended at its deadline",
	} {
		fmt.Println("  ok ", held)
	}
	fmt.Printf("\n%-28s %8s %8s\n", "In a move", "median", "worst")
	printStalls("the call took", spans, spans)
	printStalls("a typed line stalled", spans, terminal.waits)
	printStalls("an HTTP request stalled", spans, server.waits)
	return nil
}

func (d *demo) create(ctx context.Context, serviceURL, worker string) error {
	policy, err := os.ReadFile("policy.yaml")
	if err == nil {
		d.Client, err = client.FromEnvironment()
	}
	if err == nil {
		_, err = d.PutPolicy(ctx, "move", []byte(strings.Replace(string(policy), "http://127.0.0.1:8081", serviceURL, 1)))
	}
	if err == nil {
		d.sandbox, err = d.CreateSandbox(ctx, client.SandboxRequest{Policy: "move", Worker: worker})
	}
	return err
}

func (d *demo) move(ctx context.Context, worker string) (span, error) {
	before, err := d.Sandbox(ctx, d.sandbox.ID)
	if err != nil {
		return span{}, err
	}
	began := time.Now()
	after, err := d.Move(ctx, d.sandbox.ID, client.Placement{Worker: worker})
	if now := after.Execution; err == nil && (now.Worker != worker || now.Generation != before.Execution.Generation+1) {
		err = fmt.Errorf("it went from %+v to %+v", before.Execution, now)
	}
	return span{began, time.Now()}, err
}

// repeat calls act every 10 ms, until after the last move.
func (d *demo) repeat(act func(n int) error) error {
	for n := 1; ; n++ {
		if err := act(n); err != nil {
			return err
		}
		select {
		case <-d.done:
			return nil
		case <-time.After(10 * time.Millisecond):
		}
	}
}

type span struct{ from, to time.Time }

// printStalls takes, for each move, the longest wait that overlapped it.
func printStalls(name string, moves, waits []span) {
	stalls := make([]time.Duration, len(moves))
	for i, move := range moves {
		for _, wait := range waits {
			if wait.from.Before(move.to) && wait.to.After(move.from) {
				stalls[i] = max(stalls[i], wait.to.Sub(wait.from))
			}
		}
	}
	slices.Sort(stalls)
	fmt.Printf("  %-26s %5d ms %5d ms\n", name, stalls[len(stalls)/2].Milliseconds(), slices.Max(stalls).Milliseconds())
}
