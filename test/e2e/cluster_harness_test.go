//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/testbed"
)

// slow marks a test that waits for leases or restarts processes many times.
func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is slow, and -short is set")
	}
	t.Parallel()
}

func joinWorker(t *testing.T, s *testbed.Server, name string, args ...string) *testbed.Worker {
	t.Helper()
	return startWorker(t, s, must(s.NewWorker(name, t.TempDir(), args...))(t))
}

func startWorker(t *testing.T, s *testbed.Server, w *testbed.Worker) *testbed.Worker {
	t.Helper()
	ok(t, w.Start())
	t.Cleanup(func() {
		defer w.Stop()
		sandboxes, _ := s.Admin.Sandboxes(ctx, "", client.Page{})
		for _, sandbox := range sandboxes.Items {
			_ = s.Admin.DeleteSandbox(ctx, sandbox.ID)
		}
	})
	return w
}

func workerNamed(t *testing.T, s *testbed.Server, name string) client.Worker {
	t.Helper()
	for _, w := range must(s.Admin.Workers(ctx))(t).Items {
		if w.Name == name {
			return w
		}
	}
	return client.Worker{}
}

func (b *box) move(worker string) client.Sandbox {
	b.t.Helper()
	return must(b.Move(ctx, b.ID, client.Placement{Worker: worker}))(b.t)
}

func (b *box) pause() client.Sandbox {
	b.t.Helper()
	return must(b.Pause(ctx, b.ID))(b.t)
}

func (b *box) resume() client.Sandbox {
	b.t.Helper()
	return must(b.Resume(ctx, b.ID, client.Resumption{}))(b.t)
}

func (b *box) fork() *box {
	b.t.Helper()
	fork := &box{b.Client, must(b.Fork(ctx, b.ID, client.Placement{}))(b.t), b.t, b.server}
	b.t.Cleanup(func() { _ = b.DeleteSandbox(ctx, fork.ID) })
	return fork
}

func (b *box) background(step, script string) {
	b.t.Helper()
	request := shell(step, script)
	request.Background = true
	must(b.Exec(ctx, b.ID, request))(b.t)
}

func (b *box) awaitState(state string, generation int64) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("the sandbox was ", state, " at generation ", generation), func() bool {
		now := b.state()
		return now.State == state && now.Execution.Generation == generation
	})
}

func snapshotsOnDisk(t *testing.T, s *testbed.Server) int {
	return len(must(os.ReadDir(filepath.Join(s.Dir, "snapshots")))(t))
}

// inOwnNamespaces runs the test again with a network and mounts of its own, and reports whether this is that run.
func inOwnNamespaces(t *testing.T) bool {
	t.Helper()
	const marker = "WRIT_TEST_IN_NAMESPACES"
	if os.Getenv(marker) != "" {
		ok(t, netlink.LinkSetUp(must(netlink.LinkByName("lo"))(t)))
		return true
	}
	if os.Geteuid() != 0 {
		t.Skip("namespaces that can hold sandboxes need root")
	}
	again := exec.Command("/proc/self/exe", "-test.run", "^"+t.Name()+"$", "-test.timeout", "3m")
	again.Env = append(os.Environ(), marker+"=1", "WRIT_TEST_BIN="+testbed.Binaries(t))
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}
