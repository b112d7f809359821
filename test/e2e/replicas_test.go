//go:build linux

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/writ-sandbox/writ/client"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/signing"
	"github.com/writ-sandbox/writ/internal/testbed"
	"github.com/writ-sandbox/writ/internal/testbed/services"
)

// replicas are two servers on PostgreSQL and S3, with two workers that know both.
func replicas(t *testing.T) (first, second *testbed.Server, workers []*testbed.Worker) {
	t.Helper()
	args := []string{"--no-worker", "--database", services.Database(t), "--blobs", services.Bucket(t), "--master-key", filepath.Join(t.TempDir(), "key")}
	first, second = testbed.NewServer(testbed.Binaries(t), t.TempDir(), args...), testbed.NewServer(testbed.Binaries(t), t.TempDir(), args...)
	ok(t, first.Start())
	t.Cleanup(func() { first.Signal(syscall.SIGKILL) })
	second.AdminKey = first.AdminKey
	ok(t, second.Start())
	t.Cleanup(func() { ok(t, second.Stop()) })
	for _, name := range []string{"one", "two"} {
		w := must(second.NewWorker(name, t.TempDir()))(t)
		w.Join = first.URL + "," + second.URL
		workers = append(workers, startWorker(t, second, w))
	}
	return first, second, workers
}

func (b *box) through(s *testbed.Server) *box { return &box{s.Admin, b.Sandbox, b.t, s} }

func TestW7AReplicaRepairsARouteThatAnotherHasReplaced(t *testing.T) {
	first, second, _ := replicas(t)
	b := newBoxOn(t, first, client.SandboxRequest{})
	other, files := b.through(second), second.Admin.Files(b.ID, "")
	step, talk := other.open(client.Write("/work")), other.talk("", repl)
	for generation := 2; generation <= 4; generation++ {
		must(files.Stat(ctx, "/work"))(t)
		b.move("")
		must(first.Admin.RotateGrantKey(ctx))(t)
		must(files.Stat(ctx, "/work"))(t)
		equal(t, talk.ask("hostname"), fmt.Sprint(b.ID, "-", generation))
		b.run(step, "true")
	}
}

func TestC8ReplicasShareOneBudget(t *testing.T) {
	first, second, _ := replicas(t)
	b := newBoxOn(t, first, client.SandboxRequest{Policy: putPolicy(t, second, "budget: {steps: 10}")})
	var (
		asking  sync.WaitGroup
		granted atomic.Int64
	)
	for i := range 30 {
		asking.Go(func() {
			if errorOf([]*testbed.Server{first, second}[i%2].Admin.OpenStep(ctx, b.ID, client.StepRequest{Step: "s"})) == nil {
				granted.Add(1)
			}
		})
	}
	asking.Wait()
	equal(t, granted.Load(), 10)
	must(ledger.Verify(bytes.NewReader(b.export()), publishedKeys(t, second)))(t)
}

func publishedKeys(t *testing.T, s *testbed.Server) (keys signing.KeySet) {
	ok(t, json.Unmarshal(must(s.Admin.PublishedKeys(ctx))(t), &keys))
	return keys
}

func TestW9AnotherReplicaTakesAnOperationOverAndStreamsAreKept(t *testing.T) {
	first, second, workers := replicas(t)
	b := newBoxOn(t, second, client.SandboxRequest{Worker: "one"})
	talk, before := b.talk(b.open(), repl), b.state().Execution
	database := must(pgx.Connect(ctx, second.Args[2]))(t)
	defer database.Close(ctx)
	turn := func() (turn int64) {
		ok(t, database.QueryRow(ctx, "SELECT turn FROM sandboxes").Scan(&turn))
		return turn
	}
	// A host that is stopped keeps the move at its first stage.
	host := must(workers[0].Processes(b.ID))(t).Bridge.PID
	ok(t, syscall.Kill(host, syscall.SIGSTOP))
	go first.Admin.Move(ctx, b.ID, client.Placement{Worker: "two"}) //nolint:errcheck // its replica is killed
	b.awaitState("saving", 1)
	owned := turn()
	first.Signal(syscall.SIGKILL)
	eventually(t, "the other replica took it over", func() bool { return turn() > owned })
	equal(t, b.state().Execution, before)

	ok(t, syscall.Kill(host, syscall.SIGCONT))
	b.awaitState("running", 2)
	equal(t, b.state().Execution.Worker, "two")
	equal(t, talk.ask("hostname"), b.ID+"-2")
}

func TestW8AStreamIsTakenUpThroughAnotherReplica(t *testing.T) {
	first, second, _ := replicas(t)
	b := newBoxOn(t, second, client.SandboxRequest{})
	talk := b.through(first).talk("", "cat")
	talk.send("one\n")
	equal(t, talk.line(), "one")
	first.Signal(syscall.SIGKILL)
	ok(t, b.SendInput(ctx, b.ID, talk.ID, []byte("two\n"), true))
	stream := must(b.Attach(ctx, b.ID, talk.ID, 4))(t)
	defer stream.Close()
	must(stream.Next())(t)
	equal(t, string(must(stream.Next())(t).Output.Data), "two\n")
	equal(t, must(stream.Next())(t).Exit.ExitCode, 0)
}

func TestAReplicaWithAnotherBlobStoreIsRefused(t *testing.T) {
	first, _, _ := replicas(t)
	stray := testbed.NewServer(first.Bin, t.TempDir(), append(slices.Clone(first.Args), "--blobs", t.TempDir())...)
	if stray.AdminKey = first.AdminKey; stray.Start() == nil {
		stray.Signal(syscall.SIGKILL)
		t.Fatal("it started")
	}
}
