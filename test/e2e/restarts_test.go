//go:build linux

package e2e_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// keepBusy makes calls that cannot be replayed, and requests that need the control plane, until the function that it returns is called.
func keepBusy(b *box) (finish func()) {
	step := b.open(getAPI, client.Write("/work"))
	requests := shell(step, `until [ -e /work/stop ]; do curl -sSf --fail-early -o /dev/null 'http://api.test/[1-20]' || exit; done`)
	requests.Background = true
	requesting := must(b.Exec(ctx, b.ID, requests))(b.t)
	busy, stop := context.WithCancel(ctx)
	var calls errgroup.Group
	for range 3 {
		calls.Go(func() (err error) {
			for path := "/work/" + uniqueName(); err == nil && busy.Err() == nil; {
				files := b.Files(b.ID, step)
				err = errors.Join(errorOf(files.Write(ctx, path, strings.NewReader("a"), 0)), files.Remove(ctx, path, false))
			}
			return err
		})
	}
	return func() {
		b.t.Helper()
		stop()
		ok(b.t, calls.Wait())
		b.run(step, "touch /work/stop")
		events := must(b.Attach(ctx, b.ID, requesting.ID, 0))(b.t)
		defer events.Close()
		for event := (client.CommandEvent{}); event.Exit == nil; {
			if event = must(events.Next())(b.t); event.Exit != nil && event.Exit.ExitCode != 0 {
				b.t.Errorf("a request failed: %+v", *event.Exit)
			}
		}
	}
}

func budgetedBox(t *testing.T, s *testbed.Server, worker string) *box {
	policy := putPolicy(t, s, newUpstream(t, nil).policy()+"budget: {requests: 1000000, max_ttl: 10m}")
	return newBoxOn(t, s, client.SandboxRequest{Policy: policy, Worker: worker})
}

func TestAWorkersPlannedRestartFailsNoCall(t *testing.T) {
	slow(t)
	s := ownServer(t, "--no-worker")
	w := joinWorker(t, s, "one")
	b := budgetedBox(t, s, "one")
	finish := keepBusy(b)
	for range 4 {
		b.run("", "sleep 0.3")
		w.Signal(syscall.SIGTERM)
		ok(t, w.Start())
	}
	finish()
}

func TestAReplicasPlannedRestartFailsNoCallThroughAnother(t *testing.T) {
	slow(t)
	first, second, _ := replicas(t)
	b := budgetedBox(t, second, "one")
	finish := keepBusy(b)
	b.run("", "sleep 0.5")
	first.Signal(syscall.SIGTERM)
	ok(t, first.Start())
	finish()
}

func TestAServerThatIsStoppingFinishesItsCallsAndTakesNoMore(t *testing.T) {
	slow(t)
	s := ownServer(t)
	b := newBoxOn(t, s, client.SandboxRequest{})
	var underWay, stopping errgroup.Group
	underWay.Go(func() error { return errorOf(b.Exec(ctx, b.ID, shell("", "touch /work/begun; sleep 3"))) })
	eventually(t, "the command has begun", func() bool { return errorOf(b.Files(b.ID, "").Stat(ctx, "/work/begun")) == nil })
	stopping.Go(func() error { s.Signal(syscall.SIGTERM); return s.Start() })
	var refusal error
	eventually(t, "a call is refused", func() bool { refusal = errorOf(b.Client.Sandbox(ctx, b.ID)); return refusal != nil })
	ok(t, errors.Join(underWay.Wait(), stopping.Wait()))
	refused(t, refusal, "restarting")
}

func TestAStartThatCrossesItsWorkersRestartIsMadeAgain(t *testing.T) {
	slow(t)
	s := ownServer(t, "--no-worker")
	w := joinWorker(t, s, "one")
	// This leaves a connection open, so that the start is sent.
	newBoxOn(t, s, client.SandboxRequest{})
	ok(t, syscall.Kill(w.PID(), syscall.SIGSTOP))
	var creating errgroup.Group
	creating.Go(func() error { return errorOf(s.Admin.CreateSandbox(ctx, client.SandboxRequest{})) })
	eventually(t, "it has been placed", func() bool { return workerNamed(t, s, "one").Sandboxes == 2 })
	w.Signal(syscall.SIGKILL)
	ok(t, w.Start())
	ok(t, creating.Wait())
}
